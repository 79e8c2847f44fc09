"""Benchmark check-port on realistic pairs: accuracy, mutation score and run time.

    python benchmarks/ports.py [verdicts] [mutants] [speed]

Each directory in ports/ holds R functions, a correct and a defective port of each, and pairs.toml.
"""

import ast
import copy
import json
import sys
import tomllib
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

from costcut.porting.pair_check import check_pair
from costcut.porting.pair_config import PortPair
from costcut.rbridge.process import RProcess
from harness import SCRATCH_DIRECTORY, print_row, run_costcut, time_calls

SUITE_DIRECTORIES = sorted(
    path.parent for path in Path(__file__).resolve().parent.glob("ports/*/pairs.toml")
)
R_TIMEOUT = 120
TIMED_PAIR_COUNT = 50
OPERATOR_MUTATIONS = {
    ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt, ast.Eq: ast.NotEq,
    ast.NotEq: ast.Eq, ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Div, ast.Div: ast.Mult,
    ast.FloorDiv: ast.Div, ast.Mod: ast.FloorDiv, ast.BitAnd: ast.BitOr, ast.BitOr: ast.BitAnd,
    ast.And: ast.Or, ast.Or: ast.And,
}  # fmt: skip
ATTRIBUTE_MUTATIONS = {
    "min": "max", "max": "min", "minimum": "maximum", "maximum": "minimum", "sum": "mean",
    "mean": "sum", "floor": "ceil", "ceil": "floor", "any": "all", "all": "any", "std": "var",
    "nanmean": "mean", "nansum": "sum", "upper": "lower", "lower": "upper", "isna": "notna",
}  # fmt: skip


def read_entries(directory):
    """Return the [[pair]] tables of the suite in `directory`."""
    return tomllib.loads((directory / "pairs.toml").read_text())["pair"]


def get_options(entry):
    """Return the keys of `entry` that are options of check-port."""
    return {key: entry[key] for key in ("data", "arg", "type", "key") if key in entry}


def build_pair(directory, entry, variant):
    """Build the pair for the "right" or "wrong" `variant` of the port."""
    function_name = entry["function"]
    return PortPair.from_options(
        get_options(entry),
        base_directory=directory,
        original=f"original.R:{function_name}",
        port=f"{variant}.py:{function_name}",
    )


def count_verdicts(directory):
    """Count the pairs, false alarms, missed defects, correct causes and incorrect causes."""
    entries = read_entries(directory)
    false_alarm_count = 0
    missed_defect_count = 0
    correct_cause_count = 0
    incorrect_cause_count = 0
    with RProcess(R_TIMEOUT, load_default_packages=True) as r_process:
        for entry in entries:
            correct_port = check_pair(build_pair(directory, entry, "right"), r_process)
            defective_port = check_pair(build_pair(directory, entry, "wrong"), r_process)
            false_alarm_count += not correct_port.is_passing
            missed_defect_count += defective_port.is_passing
            if any(cause.code not in entry["causes"] for cause in defective_port.causes):
                incorrect_cause_count += 1
            elif defective_port.causes:
                correct_cause_count += 1
    return (
        len(entries),
        false_alarm_count,
        missed_defect_count,
        correct_cause_count,
        incorrect_cause_count,
    )


def mutate_node(node):
    """Return a copy of `node` with one defect, or None if no mutation applies."""
    node = copy.deepcopy(node)
    match node:
        case ast.Compare() if type(node.ops[0]) in OPERATOR_MUTATIONS:
            node.ops[0] = OPERATOR_MUTATIONS[type(node.ops[0])]()
        case ast.BinOp() | ast.BoolOp() | ast.AugAssign() if type(node.op) in OPERATOR_MUTATIONS:
            node.op = OPERATOR_MUTATIONS[type(node.op)]()
        case ast.Constant(value=bool()):
            node.value = not node.value
        case ast.Constant(value=int()):
            node.value += 1
        case ast.Constant(value=float()):
            node.value = node.value * 1.01 or 0.01
        case ast.Attribute() if node.attr in ATTRIBUTE_MUTATIONS:
            node.attr = ATTRIBUTE_MUTATIONS[node.attr]
        case _:
            return None
    return node


def is_input_guard(statement):
    """Return whether `statement` mirrors an R error; such inputs are never compared."""
    return isinstance(statement, ast.If) and isinstance(statement.body[0], ast.Raise)


def iter_mutants(source, function_name):
    """Yield each mutant of the function, with a description of its mutation."""
    module = ast.parse(source)
    function = next(node for node in module.body if getattr(node, "name", "") == function_name)
    statements = [statement for statement in function.body if not is_input_guard(statement)]
    nodes = [node for statement in statements for node in ast.walk(statement)]
    for node in nodes:
        mutated_node = mutate_node(node)
        if mutated_node is None:
            continue
        # Swapping the attributes edits the tree in place, without knowing the node's parent.
        original_attributes = node.__dict__
        node.__dict__ = mutated_node.__dict__
        namespace = {}
        exec(compile(module, "mutant", "exec"), namespace)
        description = f"{function_name}, line {node.lineno}: {ast.unparse(node)[-50:]}"
        yield namespace[function_name], description
        node.__dict__ = original_attributes


def run_mutation_test(directory):
    """Check each mutant against the correct port's reference; return the count and survivors."""
    source = (directory / "right.py").read_text()
    mutant_count = 0
    survivors = []
    with RProcess(R_TIMEOUT, load_default_packages=True) as r_process:
        for entry in read_entries(directory):
            pair = build_pair(directory, entry, "right")
            baseline = check_pair(pair, r_process, record_snapshot=True)
            if not baseline.is_passing:
                continue
            for mutant, description in iter_mutants(source, entry["function"]):
                mutant_count += 1
                result = check_pair(replace(pair, port=mutant, arg=()), None, baseline.reference)
                if result.is_passing:
                    survivors.append(f"{directory.name}: {description}")
    return mutant_count, survivors


def build_absolute_table(directory, entry):
    """Return the [[pair]] table of the correct port, with absolute paths."""
    table = get_options(entry)
    table["original"] = f"{directory / 'original.R'}:{entry['function']}"
    table["port"] = f"{directory / 'right.py'}:{entry['function']}"
    table["arg"] = [text.replace("table:", f"table:{directory}/") for text in table["arg"]]
    if "data" in table:
        table["data"] = str(directory / table["data"])
    return table


def build_command_arguments(table):
    """Return the command-line arguments that are equivalent to `table`."""
    arguments = [table["original"], table["port"]]
    if "data" in table:
        arguments.append(f"--data={table['data']}")
    for key in ("arg", "type", "key"):
        arguments += [f"--{key}={value}" for value in table.get(key, ())]
    return arguments


def measure_speed(label, located_entries):
    """Time the first correct ports as one TOML file, and as one command each."""
    tables = [
        build_absolute_table(directory, entry)
        for directory, entry in located_entries[:TIMED_PAIR_COUNT]
    ]
    lines = []
    for index, table in enumerate(tables):
        lines += ["[[pair]]", f'name = "{index}"']
        lines += [f"{key} = {json.dumps(value)}" for key, value in table.items() if value]
    (SCRATCH_DIRECTORY / "ports.toml").write_text("\n".join(lines))
    commands = [build_command_arguments(table) for table in tables]
    batch_seconds, separate_seconds = time_calls(
        lambda: run_costcut("check-port", "ports.toml"),
        lambda: [run_costcut("check-port", *arguments) for arguments in commands],
        repeat_count=1,
    )
    print_row(
        label,
        f"{batch_seconds:.1f} s in one file",
        f"{separate_seconds:.1f} s apart",
        f"{batch_seconds / separate_seconds:.2f}",
    )


def has_table_argument(entry):
    """Return whether the function of `entry` takes a data frame."""
    return "table:" in str(entry["arg"])


def run_benchmarks(names):
    """Run the benchmarks in `names`, and print their results."""
    with ProcessPoolExecutor() as executor:
        if "verdicts" in names:
            print_row("Set", "Pairs", "Right fail", "Wrong pass", "Right cause", "Wrong cause")
            counts_by_suite = executor.map(count_verdicts, SUITE_DIRECTORIES)
            for directory, counts in zip(SUITE_DIRECTORIES, counts_by_suite, strict=True):
                print_row(directory.name, *map(str, counts))
        if "mutants" in names:
            results = list(executor.map(run_mutation_test, SUITE_DIRECTORIES))
            mutant_count = sum(count for count, _ in results)
            survivors = [line for _, lines in results for line in lines]
            print(*survivors, sep="\n")
            print(f"Of {mutant_count} planted faults, {len(survivors)} passed.")
    if "speed" in names:
        located_entries = [
            (directory, entry)
            for directory in SUITE_DIRECTORIES
            for entry in read_entries(directory)
        ]
        measure_speed("The first 50", located_entries)
        vectors_first = sorted(located_entries, key=lambda item: has_table_argument(item[1]))
        measure_speed("50 of vectors", vectors_first)


if __name__ == "__main__":
    run_benchmarks(sys.argv[1:] or ("verdicts", "mutants", "speed"))
