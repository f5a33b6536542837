from graphlib import TopologicalSorter

import grimp


def test_no_files_import_each_other():
    """The linter compares siblings, so it misses a cycle through a folder's `__init__.py`."""
    graph = grimp.build_graph("hushtally", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert {"hushtally.pipelines.batch", "hushtally.transforms.release"} <= imports.keys()
    TopologicalSorter(imports).prepare()  # raises CycleError, which names the files
