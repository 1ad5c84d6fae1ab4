"""Libraries that were built for tvm-ffi."""

import shutil
from importlib.metadata import distribution

import ml_dtypes
import numpy as np
import pytest
from support import TESTS, aligned, plugin, run_python
from support.foreign import FLAGS, foreign_plugin

import pyruntime as rt


@pytest.fixture(scope="module")
def library():
    return foreign_plugin()


@pytest.fixture(scope="module")
def module(library):
    return rt.load(library)


@pytest.fixture
def call(module, no_leaks):
    return lambda name, *args: rt.get_function(f"foreign.{name}")(*args)


def test_plain_c_exports_call_back_and_raise(demo):
    packed = rt.load(plugin("packed"))
    assert packed.call(demo.scale, 2.0, 3) == 6
    assert packed.call(lambda text: text * 2, "é") == "éé"
    with pytest.raises(TypeError, match="expected a function"):
        packed.call(1)


def test_typed_exports(module):
    assert (dir(module), module.add(2, 3), module.add.__doc__) == (["add"], 5, "Adds two ints.")


def test_globals(library, call):
    assert call("upper", "some longer text") == "SOME LONGER TEXT"
    assert rt.get_function("foreign.echo").__doc__ == "Returns its argument."
    assert rt.owner("foreign.echo") == str(library)
    assert call("adder", 2)(3) == 5
    assert call("by_name", "demo.echo", [1]) == [1]


def test_cxx_exceptions_and_python_ones_cross(call):
    with pytest.raises(rt.InternalError, match="from the standard library"):
        call("throws")
    error = ZeroDivisionError()

    def fail(_):
        raise error

    with pytest.raises(ZeroDivisionError) as caught:
        call("apply", fail, "a string that C++ moves")
    assert caught.value is error
    error.__traceback__ = None


@pytest.mark.parametrize("size", [0, 3, 4, 5, 100, 3000])
def test_each_side_reads_and_grows_the_others_maps(call, size):
    ours = {
        key: i
        for i in range(size)
        for key in [(i, f"k{i}", f"a longer key, é {i}", i + 0.5, b"%d" % i)[i % 5]]
    }
    held = rt.cast(ours, "dict")
    assert [call("lookup", held, key) for key in ours] == list(ours.values())
    expected = ours | {f"key number {i}": i for i in range(size + 2)}
    grown = call("grow", held, size + 2)
    assert list(grown) == list(expected)
    assert all(grown[key] == value for key, value in expected.items())
    assert held == ours


@pytest.mark.parametrize("size", [1, 9])
def test_cxx_edits_our_containers_in_place(call, size):
    start = {f"k{i}": i for i in range(size)}
    items, mapping = call("edit_result", lambda: ["first", start])
    assert items == ["first", *range(20)]
    assert dict(mapping) == start | {i: i for i in range(20)}
    assert call("push", [1], "x") == [1, "x"]
    assert call("mutables") == [[1, 2], {"a": 1}]


def test_a_writable_array_passes_as_it_is_and_a_read_only_one_is_refused(call):
    array = aligned(np.ones(8, "f"), 4)[::2]
    assert (
        call("address", array)
        == call("through_dlpack", array).numpy().ctypes.data
        == array.ctypes.data
    )
    assert call("ones", 2, "float32").numpy().tolist() == [1, 1]
    array.flags.writeable = False
    for argument in (array, [{"inside": array}]):
        with pytest.raises(TypeError, match=r"foreign\.echo: argument 1 is a read-only tensor"):
            call("echo", argument)


def test_a_class_has_its_constructor_methods_and_fields(call):
    account_class = rt.get_class("foreign.Account")
    account = account_class("Ada", 10)
    account.balance += 1
    assert (account.owner, account.deposit(4), account_class.version()) == ("Ada", 15, 1)
    assert account.deposit.__doc__ == "Adds to the balance."
    assert {"owner", "balance", "deposit"} <= set(dir(account))
    with pytest.raises(AttributeError, match="no writable field 'owner'"):
        account.owner = "Bob"
    with pytest.raises(TypeError, match=r"ffi\.SmallStr.* to .int"):
        account.balance = "much"


def test_a_class_inherits(call):
    savings = rt.get_class("foreign.Savings")("Ada")
    assert (savings.deposit(3), call("balance_of", savings)) == (3, 3)
    assert isinstance(savings, rt.get_class("foreign.Account"))
    assert rt.try_cast(savings, "Object[foreign.Account]")
    with pytest.raises(TypeError, match=r"foreign\.Point"):
        call("balance_of", rt.get_class("foreign.Point")(1))
    with pytest.raises(KeyError, match=r"foreign\.Absent"):
        rt.get_class("foreign.Absent")


def test_a_class_with_no_constructor_takes_its_fields(call):
    point = rt.get_class("foreign.Point")
    assert (point(1, 2).y, point(1).x, point(1).y) == (2, 1, 9)
    with pytest.raises(TypeError, match="needs a value for its field 'x'"):
        point()
    with pytest.raises(TypeError, match="at most 2 arguments, got 3"):
        point(1, 2, 3)


def test_a_duplicate_global_is_an_error_and_no_abort(module, library, tmp_path):
    with pytest.raises(rt.LoadError, match="already registered by"):
        rt.load(shutil.copyfile(library, tmp_path / "twin.so"))
    assert rt.get_class("foreign.Account")("Ada", 1).deposit(1) == 2


def test_a_reloaded_class_may_change_its_layout(library, tmp_path):
    script = """
        import shutil
        path, *versions = sys.argv[1:]
        module = rt.load(shutil.copyfile(versions[0], path))
        old = rt.get_class("foreign.Account")("old", 10)
        shutil.copyfile(versions[1], path)
        module = rt.reload(module)
        new = rt.get_class("foreign.Account")("new", 10)
        print(old.owner, old.deposit(1), new.owner, new.deposit(1))
        rt.get_function("foreign.balance_of")(old)
    """
    done = run_python(script, tmp_path / "foreign.so", library, foreign_plugin(2), status=1)
    assert done.stdout == "old 11 new 12\n"
    assert "TypeError" in done.stderr


def test_a_part_of_tvm_ffi_that_we_lack_is_named(tmp_path):
    (tmp_path / "json.cc").write_text(
        "#include <tvm/ffi/extra/json.h>\n"
        'extern "C" int __tvm_ffi_parse() { return tvm::ffi::json::Parse("1").type_index(); }'
    )
    with pytest.raises(rt.LoadError, match=r"the symbol _ZN3tvm3ffi4json5Parse.*a part of tvm-ffi"):
        rt.load(rt.build(tmp_path / "json.cc", flags=FLAGS))


@pytest.mark.slow
@pytest.mark.parametrize("order", ["theirs(); ours()", "ours(); theirs(); ours()"])
def test_one_file_works_on_both_runtimes_in_one_process(library, order):
    script = """
        sys.modules["torch"] = None  # tvm-ffi would import it, slowly

        def check(module, get):
            assert (module.add(1, 2), get("foreign.upper")("text")) == (3, "TEXT")
            assert len(get("foreign.grow")({}, 9)) == 9
            try:
                get("foreign.fail")("its own error")
            except ValueError as error:
                print(error)

        def ours():
            check(rt.load(sys.argv[1]), rt.get_function)

        def theirs():
            import tvm, tvm_ffi
            check(tvm_ffi.load_module(sys.argv[1]), tvm_ffi.get_global_func)

        exec(sys.argv[2])
    """
    assert run_python(script, library, order).stdout == "its own error\n" * order.count("()")


def test_xgrammar_compiles_a_schema_and_matches_strings():
    script = """
        rt.load(sys.argv[1])
        Tokenizer, Compiler, Matcher = (
            rt.get_class(f"xgrammar.tvm_ffi_binding.{name}")
            for name in ("TokenizerInfo", "GrammarCompiler", "GrammarMatcher")
        )
        schema = '{"type": "object", "properties": {"age": {"type": "integer"}}}'
        Grammar = rt.get_class("xgrammar.tvm_ffi_binding.Grammar")
        grammar = Grammar.from_json_schema(schema, True, None, None, True, None, False, False)
        compiler = Compiler(Tokenizer([], 0, None, None, False), 1, True, -1, False)
        compiled = compiler.compile_grammar_ebnf(grammar)
        for text in ('{"age": 36}', '{"age": "old"}'):
            print(Matcher(compiled, None, True, -1, None).accept_string(text, False))
        assert "tvm_ffi" not in sys.modules and "libtvm_ffi" not in open("/proc/self/maps").read()
    """
    path = distribution("xgrammar").locate_file("xgrammar/libxgrammar_bindings.so")
    assert run_python(script, path).stdout == "True\nFalse\n"


def test_a_vast_tree_of_shared_tuples_is_refused_quickly(call):
    tree = []
    for _ in range(60):
        tree = rt.get_function("vm.builtin.make_tuple")(tree, tree)
    with pytest.raises(ValueError, match="more than 67108864 items"):
        call("echo", tree)


def test_a_constructor_made_from_fields_takes_the_required_ones_first(call):
    make = rt.get_class("foreign.Settings")
    for settings, expected in (
        (make(5, 1, [2], 3), (5, 1, [2], 3)),
        (make(5), (5, 0, [1], -1)),
        (call("settings", 5), (5, 0, [1], -1)),
    ):
        assert (settings.size, settings.verbose, settings.extras, settings.key) == expected
    with pytest.raises(TypeError, match="needs a value for its field 'size'"):
        make()


def test_a_plugin_may_define_an_enum(module):
    assert isinstance(rt.get_function("foreign.red")(), rt.get_class("foreign.Colour"))


@pytest.mark.parametrize("caller", ["wait", "forwarder('foreign.wait', 1)"])
def test_ctrl_c_reaches_a_function_that_checks_for_it(library, caller):
    script = f"""
        import signal
        from support import forwarder
        rt.load(sys.argv[1])
        wait = rt.get_function("foreign.wait")
        function = {caller}
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            function(None)
        except KeyboardInterrupt as error:
            print(*error.__notes__)
    """
    assert "in foreign.wait" in run_python(script, library, env={"PYTHONPATH": TESTS}).stdout


def test_dtypes_may_be_spelled_as_tvm_ffi_does(call):
    names = "", "int", "float", "bfloat", "float4_e2m1fn_x2"
    expected = ["void", "int32", "float32", "bfloat16", "float4_e2m1fnx2"]
    assert [call("dtype", name) for name in names] == expected
    with pytest.raises(ValueError, match="expected a dtype, got 'double'"):
        call("dtype", "double")


def test_packed_and_padded_elements_are_never_confused(call):
    assert call("own_tensor", "uint8", lambda tensor: tensor.numpy().sum()) == 0
    with pytest.raises(BufferError, match="got packed uint4"):
        call("own_tensor", "uint4", lambda tensor: None)
    with pytest.raises(TypeError, match="it is malformed"):
        call("own_tensor", "uint4", rt.get_function("vm.builtin.shape_of"))
    with pytest.raises(BufferError, match="got packed uint4"):
        call("ones", 8, "uint4")
    with pytest.raises(TypeError, match="argument 1 has one uint4 to a byte"):
        call("address", np.ones(8, ml_dtypes.uint4))
