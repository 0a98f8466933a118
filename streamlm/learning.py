"""The methods with which a model learns."""

import os
from typing import TYPE_CHECKING, Any

from streamlm.errors import UsageError
from streamlm.progress import Progress
from streamlm.questions import Lines, Questions, blocks_of
from streamlm.results import Learnt
from streamlm.sources import Reader, Source

if TYPE_CHECKING:
    from streamlm.ingest.writer import Writer


def refuse_closed(*_: Any) -> Any:
    raise UsageError("the model is closed; open it again")


class Learning(Questions):
    _writable: bool
    _own_writer: "Writer | None" = None

    def _check_open(self) -> None:
        if self._read is refuse_closed:
            refuse_closed()

    def _writer(self) -> "Writer":
        self._check_open()
        if not self._writable:
            raise UsageError("the model is open for reading; open it with write=True")
        if self._own_writer is None or self._own_writer.process != os.getpid():
            from streamlm.ingest.writer import Writer  # the compiler loads only when it is needed

            self._own_writer = Writer(self._store)
        return self._own_writer

    def add(self, lines: Lines) -> Learnt:
        """Learn lines in one transaction, which is durable on return. One string is one line."""
        writer = self._writer()
        return writer.commit(writer.count(b"".join(map(self._tokenizer.lines, blocks_of(lines)))))

    def ingest(
        self,
        *sources: Source | Reader,
        encoding: str = "utf-8",
        errors: str | None = None,
        progress: Progress | None = None,
    ) -> Learnt:
        """Learn files of any size, or standard input (`-`), over as many commits as it takes."""
        writer = self._writer()
        from streamlm.ingest.bulk import load

        if len(sources) == 1 and isinstance(sources[0], Reader):
            reader = sources[0]
        else:
            reader = Reader(sources, encoding=encoding, errors=errors, progress=progress)  # type: ignore[arg-type]
        return load(writer, map(self._tokenizer.lines, reader.blocks()), self.order, progress)
