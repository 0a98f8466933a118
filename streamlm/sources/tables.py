"""CSV and TSV, as spreadsheets and programs write them: any usual separator, and titles above the header."""

import contextlib
import csv
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from streamlm.errors import InputError
from streamlm.limits import MAX_LINE_BYTES, MAX_TITLE_LINES
from streamlm.sources.formats import Layout, Parsed, Parser, folded, lines_of, listed, matching_fields

_SEPARATORS = ",;\t|"
# So many rows of one width are a table, and no header is still to come.
_TABLE_ROWS = 4


def _rows(lines: Iterable[str], separator: str, *, padded: bool = False, strict: bool = True) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE_BYTES))
    return csv.reader(lines, delimiter=separator, skipinitialspace=padded, strict=strict)


def _filled(row: list[str]) -> int:
    return sum(1 for cell in row if cell.strip())


def _top_rows(lines: list[str], separator: str) -> Iterator[tuple[list[str], int]]:
    """Each of the first rows, and the line after it."""
    rows = _rows(lines[: MAX_TITLE_LINES + 1], separator, padded=separator != "\t", strict=False)
    with contextlib.suppress(csv.Error):
        for row in rows:
            yield row, rows.line_num


class Table(Parser):
    kind, usual_separator = "CSV", ","

    def parse(self, text: str, first_line: int, final: bool) -> Parsed:
        lines = [line + "\n" for line in lines_of(text)]
        start = 0 if self.layout else self._find_header(lines, final)
        if (layout := self.layout) is None:
            return Parsed([], len(lines) if final else 0, [])
        header_lines, width, column, name = start, len(layout.header), layout.column, layout.field
        texts: list[str] = []
        ends: list[int] = []
        while start < len(lines):
            # The spare line shows a quote that is still open when the lines run out.
            rest = itertools.chain(map(lines.__getitem__, range(start, len(lines))), "\n")
            rows, base = _rows(rest, layout.separator, padded=layout.padded), start
            try:
                for row in rows:
                    end = base + rows.line_num
                    if end > len(lines) or (end > start + 1 and self._has_bare_quote(lines, start)):
                        break
                    usual = len(row) == width and row[column] != name
                    texts.append(row[column] if usual else self._odd_row(row, layout, first_line + start))
                    ends.append(start := end)
            except csv.Error:
                if base + rows.line_num > len(lines) and not (final or self._has_bare_quote(lines, start)):
                    break
            if start < len(lines):
                texts.append(self._misquoted(lines[start], layout, first_line + start))
                ends.append(start := start + 1)
        return Parsed(texts, start, ends, header_lines)

    def _are_whole_rows(self, lines: list[str]) -> bool:
        if not self.layout or len(self.layout.header) < 2:
            return False
        return all(line.count(self.layout.separator) == len(self.layout.header) - 1 for line in lines)

    def gives_up_on(self, text: str) -> bool:
        later = text.split("\n")[1:-1]
        if not self.layout and any(later):
            self.parse(text, 1, final=True)  # which says that there is no header
        return bool(later) and self._are_whole_rows(later)

    def _has_bare_quote(self, lines: list[str], start: int) -> bool:
        """Whether a quote that this line leaves open is only part of its text."""
        return False

    def _misquoted(self, line: str, layout: Layout, number: int) -> str:
        remedy = 'close it, and write a quote inside a cell as ""'
        self._troubles.malformed(number, f"is not {self.kind}: a quoted cell does not end as it should", remedy)
        return ""

    def _odd_row(self, row: list[str], layout: Layout, number: int) -> str:
        width = len(layout.header)
        if not _filled(row) or [folded(cell.lstrip("\ufeff")) for cell in row] == list(map(folded, layout.header)):
            return ""  # files that were joined repeat their header
        if _filled(row[width:]):
            cause = f"has {len(row)} cells where the header has {width}"
            self._troubles.malformed(number, cause, f"quote each cell that holds {layout.separator!r}")
        elif len(row) <= layout.column:
            self._troubles.report(number, f"ends before its {layout.field!r} cell", "skipped")
        else:
            return row[layout.column]
        return ""

    def _find_header(self, lines: list[str], final: bool) -> int:
        """Set the layout, unless more lines are needed. Returns the line after the header."""
        separators = dict.fromkeys(self.usual_separator + _SEPARATORS)
        tops = {separator: list(_top_rows(lines, separator)) for separator in separators}
        found = []
        for separator, rows in tops.items():
            above = 0
            for row, end in rows:
                # Under a row as full as itself it is data, which happens to hold the field's name.
                if matching_fields(row, self._field) and (above < _filled(row) or above == 1):
                    found.append((row, end, separator))
                above = _filled(row)
        if found:
            # A title can be the field's name too, so a row with several cells comes first.
            row, end, separator = min(found, key=lambda each: (_filled(each[0]) == 1, each[1], -len(each[0])))
            names = matching_fields(row, self._field)
            if len(names) > 1:
                cause = f"has several columns that could hold the text: {listed(names)}"
                raise self._troubles.error(end, cause, "name one with --field, and rename one if they are alike")
            padded = separator != "\t" and f"{separator} " in lines[end - 1]
            self.layout = Layout(names[0], tuple(row), row.index(names[0]), separator, padded)
            return end
        widest = max((row for rows in tops.values() for row, _ in rows[:_TABLE_ROWS]), key=_filled, default=[])
        is_table = any(
            len(rows) >= _TABLE_ROWS and {len(row) for row, _ in rows} == {len(widest)} for rows in tops.values()
        )
        if any(map(str.strip, lines)) and (final or len(lines) > MAX_TITLE_LINES or (is_table and len(widest) > 2)):
            raise self._no_header(tops)
        return 0

    def _no_header(self, tops: dict[str, list[tuple[list[str], int]]]) -> InputError:
        """Lists the first row of the table that most rows agree on."""

        def agreement(rows: list[list[str]]) -> tuple[int, int]:
            widths = [len(row) for row in rows]
            return max(((widths.count(width) if width > 1 else 0, width) for width in widths), default=(0, 0))

        rows = max(([row for row, _ in top if _filled(row)] for top in tops.values()), key=agreement)
        table = [row for row in rows if len(row) == agreement(rows)[1]]
        header = next((row for row in table if _filled(row) > 1), table[0] if table else [])
        return self._no_field(header, f"{self.kind} with a header")


class TabTable(Table):
    """Spreadsheets quote a TSV's cells, and most programs do not. So a quote that is not in order is text."""

    kind, usual_separator = "TSV", "\t"

    def _has_bare_quote(self, lines: list[str], start: int) -> bool:
        return start + 1 < len(lines) and self._are_whole_rows(lines[start : start + 2])

    def _misquoted(self, line: str, layout: Layout, number: int) -> str:
        return self._odd_row(line[:-1].split(layout.separator), layout, number)
