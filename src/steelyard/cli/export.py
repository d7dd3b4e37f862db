"""The `export` command."""

from pathlib import Path
from typing import Annotated

from steelyard.cli.console import say
from steelyard.cli.options import Model, option
from steelyard.cli.startup import loading
from steelyard.errors import listed

Output = Annotated[Path, option("--output -o", "MODEL.onnx", "The graph to write.")]


def export(model: Model, *, output: Output) -> None:
    """Write the whole decision as an ONNX graph, for Java, Node or any ONNX Runtime."""
    with loading():
        from steelyard.export.exporting import export_file

    graph, found = export_file(model, output)
    ties = f" but for {found.ties:,} ties" if found.ties else ""
    say(
        f"On {found.rows:,} made-up rows with gaps and unseen levels, ONNX Runtime decides as "
        f"predict --in-order does{ties}. Probabilities differ by at most "
        f"{found.probability_gap:.1g}.\n\nInputs, with one value a row:"
    )
    by_content: dict[str, list[str]] = {}
    for given in graph.graph.input:
        by_content.setdefault(given.doc_string, []).append(given.name)
    for holds, names in by_content.items():
        say(f"  {listed(names)}\n    {holds}")
    say(f"\nWrote the graph to {output}")
