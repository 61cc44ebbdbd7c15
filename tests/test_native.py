"""Records, the compilation cache and its notice, on modules small enough to compile in a moment."""

import json
import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
from numba.core.errors import TypingError

from bayesmix import native
from bayesmix.progress import showing_progress

NOTICE = "Compiling, once on this machine (up to a minute) ...\n"
LAYOUT = native.layout("values count", "scale")


def test_a_record_names_every_omitted_field():
    with pytest.raises(ValueError, match="needs a value for values, scale"):
        native.Record(LAYOUT, count=1)


def test_a_record_names_every_unknown_field():
    with pytest.raises(ValueError, match="no field valeus, cuont; it has values, count, scale"):
        native.Record(LAYOUT, valeus=np.zeros(2), cuont=1, scale=1.0)
    with pytest.raises(ValueError, match="no field size; it has"):
        native.Record(LAYOUT, values=np.zeros(2), count=1, scale=1.0).update(size=2)


@pytest.mark.parametrize("dtype", ["float32", "int32", "uint64", "bool", "object", np.dtype(float).newbyteorder()])
def test_a_record_takes_only_arrays_that_a_view_can_read(dtype):
    record = native.Record(LAYOUT, values=np.zeros(2), count=np.zeros(2, np.int64), scale=1.0)
    record.update(values=np.zeros(2, np.uint32))
    with pytest.raises(ValueError, match="values must hold float64, int64 or uint32"):
        record.update(values=np.zeros(2, dtype))
    with pytest.raises(ValueError, match="values must hold"):
        native.Record(LAYOUT, values=np.zeros(2, dtype), count=1, scale=1.0)


def test_a_record_refuses_an_array_for_a_real():
    with pytest.raises(ValueError, match="scale must be a number"):
        native.Record(LAYOUT, values=np.zeros(2), count=1, scale=np.ones(1))


# Prints each function's result and whether it was compiled rather than loaded.
RUNNER = """
import ctypes, json
from numba.core import event
import tiny
from bayesmix import native

report = {}
for name, function in vars(tiny).items():
    if isinstance(function, native.Compiled):
        with event.install_recorder("numba:run_pass") as passes:
            if name.endswith("step"):
                result = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_void_p)(function.address)(tiny.record.address)
            else:
                result = function()
        report[name] = [result, bool(passes.buffer)]
print(json.dumps(report))
"""


def write(folder, **modules):
    for name, source in modules.items():
        (folder / f"{name}.py").write_text(textwrap.dedent(source))


def run(folder, before="", **settings):
    """The results in a new process, and the names of the functions that it had to compile."""
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(folder), *sys.path]),
        "PYTHONHASHSEED": "random",
        # An edit within the same second would go unseen behind cached bytecode.
        "PYTHONDONTWRITEBYTECODE": "1",
        "NUMBA_CACHE_DIR": str(folder / "cache"),
        **settings,
    }
    done = subprocess.run([sys.executable, "-c", before + RUNNER], env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    report = json.loads(done.stdout)
    return {name: result for name, (result, _) in report.items()}, {name for name in report if report[name][1]}


DEEP = """
    import enum
    from typing import NamedTuple

    import numpy as np
    from numba import types

    from bayesmix.native import helper, intrinsic, layout

    NUMBER = {n}.0
    NESTED = (0, (0, {n}))
    ARRAY = np.array([0] * 1000 + [{n}] + [0] * 1000)
    EMITTED = {n}
    LAYOUT = layout("", "{order}")
    Kind = enum.IntEnum("Kind", dict(A={n}))
    MEMBER = Kind.A
    Pair = NamedTuple("Pair", [(name, int) for name in "{order}".split()])

    @helper
    def body():
        return {n}

    @helper
    def recurse(depth):
        if depth == 0:
            return NUMBER
        return recurse(depth - 1)

    @helper
    def default(x={n}):
        return x

    def generate(context, builder, signature, arguments):
        return context.get_constant(types.int64, EMITTED)

    @intrinsic
    def emit(typing):
        return types.int64(), generate
"""
READS = {
    "number": "NUMBER",
    "nested": "NESTED[1][1]",
    "array": "ARRAY[1000]",
    "enum": "Kind.A.value",
    "member": "MEMBER.value",
    "named_tuple": "Pair(1, 2).a",
    "attribute": "deep.NUMBER",
    "helper": "body()",
    "recursion": "recurse(len(NESTED))",
    "default": "default()",
    "intrinsic": "emit()",
    "inner_function": "(lambda: NUMBER)()",
}
MIDDLE = """
import deep
from bayesmix.native import helper
from deep import *
""" + "".join(f"@helper\ndef read_{name}():\n    return {source}\n" for name, source in READS.items())
TOP = """
from bayesmix.native import Record, entry, step
from deep import LAYOUT
from middle import READERS

record = Record(LAYOUT, a=0.0, b=0.0)
record.memory.view(float)[:] = 1, 2

@step(LAYOUT)
def layout_step(fields):
    return fields.a

@entry()
def unaffected():
    return 0

def enclose(read):
    return entry()(lambda: read())

globals().update({name: enclose(read) for name, read in READERS.items()})
"""


def test_the_cache_follows_all_that_the_code_depends_on_and_nothing_else(tmp_path):
    readers = ", ".join(f"{name}=read_{name}" for name in READS)
    write(tmp_path, tiny=TOP, middle=f"{MIDDLE}READERS = dict({readers})", deep=DEEP.format(n=1, order="a b"))
    affected = {*READS, "layout_step"}
    assert run(tmp_path)[0] == dict.fromkeys(affected, 1) | {"unaffected": 0}

    write(tmp_path, deep=DEEP.format(n=2, order="b a"))
    expected = dict.fromkeys(affected, 2) | {"unaffected": 0}
    assert run(tmp_path) == (expected, affected)
    assert run(tmp_path) == (expected, set())


def test_the_cache_follows_an_imported_constant_and_compile_options(tmp_path):
    tiny = """
        import numba
        from bayesmix.native import entry
        from deep import NUMBER, OPTIONS

        @numba.njit(_nrt=True, **OPTIONS)
        def divide(x):
            try:
                return min(1 / x, 2.0)
            except Exception:
                return 1.0

        constant = entry()(lambda: NUMBER)
        option = entry()(lambda: int(divide(0.0)))
    """
    for n, model in [(1, "python"), (2, "numpy")]:
        write(tmp_path, tiny=tiny, deep=f"NUMBER, OPTIONS = {n}, dict(error_model={model!r})")
        assert run(tmp_path)[0] == {"constant": n, "option": n}
    assert run(tmp_path, NUMBA_BOUNDSCHECK="1")[1] == {"constant", "option"}


def simple_module(*names):
    """For each name an entry and a step, which return 1."""
    head = "from bayesmix.native import *\nLAYOUT = layout('', 'a')\nrecord = Record(LAYOUT, a=1.0)\n"
    pair = "@entry()\ndef {0}_entry():\n    return 1\n@step(LAYOUT)\ndef {0}_step(fields):\n    return fields.a\n"
    return head + "".join(map(pair.format, names))


DAMAGE = {
    "empty_index": ("nbi", lambda content: b""),
    "short_index": ("nbi", lambda content: content[:-20]),
    "garbled_index": ("nbi", lambda content: content[::-1]),
    "short_data": ("nbc", lambda content: content[: len(content) // 2]),
    "garbled_data": ("nbc", lambda content: content[::-1]),
    # Still a valid pickle.
    "garbled_machine_code": ("nbc", lambda content: content[:300] + bytes(300) + content[600:]),
}


def test_a_seed_gives_the_same_bits_from_fresh_code_as_from_the_cache(tmp_path):
    fit = "from bayesmix import LCA, datasets\n"
    fit += "print(LCA(4).fit(datasets.load('carcinoma'), 'em', seed=1).point.packed.tolist())"
    options = {"env": os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}, "capture_output": True, "text": True}
    fresh, cached = (subprocess.run([sys.executable, "-c", fit], **options, check=True) for _ in range(2))
    assert "Compiling" in fresh.stderr and "Compiling" not in cached.stderr
    assert fresh.stdout == cached.stdout


def test_a_damaged_cache_is_compiled_afresh_and_healed(tmp_path):
    write(tmp_path, tiny=simple_module("intact", *DAMAGE))
    expected, everything = run(tmp_path)
    for name, (suffix, damage) in DAMAGE.items():
        for file in tmp_path.rglob(f"tiny.{name}_*.{suffix}"):
            file.write_bytes(damage(file.read_bytes()))
    assert run(tmp_path) == (expected, everything - {"intact_entry", "intact_step"})
    assert run(tmp_path) == (expected, set())


def test_code_runs_with_no_folder_for_a_cache(tmp_path):
    write(tmp_path, tiny=simple_module("one"))
    (tmp_path / "cache").write_text("a file where the folder should be")
    results, _ = run(tmp_path, NUMBA_CACHE_LOCATOR_CLASSES="UserProvidedCacheLocator")
    assert results == {"one_entry": 1, "one_step": 1}


def test_code_runs_when_the_cache_cannot_be_written(tmp_path):
    pytest.importorskip("resource")
    write(tmp_path, tiny=simple_module("one"))
    # As on a disk that is nearly full: there is room for the index but not for the code.
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))"
    expected = {"one_entry": 1, "one_step": 1}
    assert run(tmp_path, before=limit)[0] == expected
    assert not list(tmp_path.rglob("*.nbc"))
    assert run(tmp_path) == (expected, set(expected))


@pytest.fixture(params=["a cache", "no cache"])
def define(request, tmp_path, monkeypatch):
    """Makes an entry, not yet loaded, that returns this expression."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(numba.config, "CACHE_LOCATOR_CLASSES", "UserProvidedCacheLocator")
    if request.param == "no cache":
        (tmp_path / "cache").touch()

    def define(expression):
        file = tmp_path / f"returns_{expression}.py"
        file.write_text(f"def function():\n    return {expression}\n")
        namespace = {"__name__": "__main__"}
        exec(compile(file.read_text(), file, "exec"), namespace)
        return native.entry()(namespace["function"])

    return define


@pytest.mark.parametrize("define", ["no cache"], indirect=True)
def test_a_compilation_error_surfaces_in_place_of_the_cache_error(define):
    with pytest.raises(TypingError, match="undefined"):
        define("undefined")()


def test_the_notice_appears_once_from_any_thread(define, capsys):
    with showing_progress(True):
        with showing_progress(False), ThreadPoolExecutor(1) as pool:
            pool.submit(define(1)).result()
        assert capsys.readouterr() == ("", NOTICE)
        with showing_progress(True):
            define(2)()
        define(3)()
    assert capsys.readouterr() == ("", "")


def test_the_notice_leaves_no_state_behind(define, capsys):
    with pytest.raises(TypingError), showing_progress(True):
        define("undefined")()
    assert capsys.readouterr().err == NOTICE
    with showing_progress(True):
        pass
    define(1)()
    with showing_progress(False):
        define(2)()
    assert capsys.readouterr().err == ""
    with showing_progress(True):
        define(3)()
    assert capsys.readouterr().err == NOTICE


@pytest.mark.parametrize("define", ["a cache"], indirect=True)
def test_the_notice_ignores_cache_loads_and_other_code(define, capsys):
    define(1)()
    with showing_progress(True):
        assert define(1)() == numba.njit(lambda: 1)() == 1
    assert capsys.readouterr().err == ""
