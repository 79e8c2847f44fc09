"""The package's lazy imports. Each test uses a new interpreter, in which none is resolved."""

import pickle
import subprocess
import sys

import pytest

import costcut
from samples import simulate_predictions


def run_python(*statements, stdin=b""):
    command = [sys.executable, "-W", "error", "-c", "\n".join(statements)]
    process = subprocess.run(command, input=stdin, capture_output=True, check=False)
    assert process.returncode == 0, process.stderr.decode()
    return process.stdout.decode().strip()


def test_dir_lists_the_public_names_without_importing_numpy():
    output = run_python("import costcut, sys", "print(dir(costcut), 'numpy' in sys.modules)")
    assert output == f"{sorted(costcut.__all__)} False"


def test_unknown_attribute_raises_attribute_error():
    with pytest.raises(AttributeError, match="analize"):
        _ = costcut.analize


def test_star_import_resolves_every_public_name():
    output = run_python(
        "namespace = {}",
        "exec('from costcut import *', namespace)",
        "print(sorted(name for name, value in namespace.items() if callable(value)))",
        "print(namespace['__version__'])",
    )
    callable_names = sorted(set(costcut.__all__) - {"__version__"})
    assert output.splitlines() == [str(callable_names), costcut.__version__]


def test_help_shows_every_public_name_and_no_generator_marker():
    output = run_python("import costcut", "help(costcut)")
    for name in set(costcut.__all__) - {"__version__"}:
        assert f" {name}(" in output
    for method_name in ("apply", "one", "plot", "to_frame", "write"):
        assert f" {method_name}(" in output
    for marker in ("# keywords", "# attributes", "# end", "lazy_import"):
        assert marker not in output


@pytest.mark.parametrize(
    ("import_statement", "module_name"),
    [
        ("from costcut import r_random, r_round", "r_random"),
        ("import costcut.r_random", "costcut.r_random"),
    ],
)
def test_r_random_is_importable(import_statement, module_name):
    output = run_python(
        import_statement,
        f"{module_name}.set_seed(42)",
        f"print({module_name}.sample(10, 3).tolist())",
    )
    assert output == "[1, 5, 10]"


def test_pickled_result_works_in_another_process():
    data = simulate_predictions()
    result = costcut.analyse(data.y, data.p, cost_ratio=4)
    output = run_python(
        "import pickle, sys",
        "result = pickle.load(sys.stdin.buffer)",
        "import costcut",
        "print(type(result) is costcut.Result, result.auc, result.apply([0.05, 0.6]).act.tolist())",
        stdin=pickle.dumps(result),
    )
    assert output == f"True {result.auc} [0, 1]"
