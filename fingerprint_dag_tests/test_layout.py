import re
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

PACKAGE = Path(__file__).parents[1] / "fingerprint_dag"


def test_no_module_imports_itself_through_others():
    graph = grimp.build_graph("fingerprint_dag", cache_dir=None)
    TopologicalSorter({module: graph.find_modules_directly_imported_by(module) for module in graph.modules}).prepare()


def test_only_the_workers_code_imports_private_parts_of_dagster_and_at_most_four():
    private = re.compile(r"^\s*(?:from|import) dagster\w*(?:\._.*|\S* import .*\b_\w+.*)$", re.M)
    found = [file.parent.name for file in PACKAGE.rglob("*.py") for _ in private.findall(file.read_text())]
    assert set(found) <= {"distributed"}
    assert len(found) <= 4
