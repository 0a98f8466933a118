"""The package's names load on first use."""

import subprocess

import streamlm
from support import python


def test_each_public_name_is_listed_and_is_the_packages_own():
    assert set(streamlm.__all__) <= set(dir(streamlm))
    for name in streamlm.__all__:
        assert getattr(streamlm, name).__name__ == {"open": "Model"}.get(name, name)
        assert getattr(streamlm, name).__module__.startswith("streamlm.")
    assert not hasattr(streamlm, "Store")


def test_a_module_can_be_the_first_import_as_in_a_worker():
    code = "import streamlm.cluster.counting; from streamlm import *; print(open.__module__)"
    assert python(code, stdout=subprocess.PIPE).communicate()[0] == "streamlm.model\n"
