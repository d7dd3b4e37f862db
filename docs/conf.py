"""How Sphinx builds the manual. Nothing is fetched, at build time or by the pages."""

import re

import steelyard

project = html_title = "Steelyard"
release = steelyard.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc"]
default_role = "literal"
highlight_language = "none"
myst_heading_anchors = 4
smartquotes = False  # It would make a dash of an option's two hyphens.

add_module_names = False
autodoc_default_options = {"members": True}
autodoc_typehints = "none"
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_static_path = html_css_files = ["style.css"]
html_copy_source = html_show_copyright = html_show_sphinx = False
html_use_index = html_domain_indices = False

SECTION = re.compile(r"^(\w+)\n-{4,}\n(.*?)(?=^\w+\n-{4,}\n|\Z)", re.M | re.S)
ENTRY = re.compile(r"^(?P<names>[\w*, ]+?)(?: : (?P<kind>.*))?$(?P<more>(?:\n +.*)*)", re.M)


def as_bullet(entry):
    kind, more = entry["kind"] or "", " ".join(entry["more"].split())
    if kind and more[:1] == more[:1].upper() and not kind.endswith((".", ",")):
        kind += "."
    names = ", ".join(f"``{name}``" for name in entry["names"].split(", "))
    return f"- {names}: {kind} {more}".rstrip(": ")


def as_rubric(section):
    title, body = section.groups()
    if title in ("Parameters", "Attributes", "Raises"):
        body = ENTRY.sub(as_bullet, body)
    return f".. rubric:: {title}\n\n{body}"


def format_docstring(app, what, name, member, options, lines):
    """NumPy's sections as lists. Ours also allow `name : a sentence`, which Napoleon garbles."""
    lines[:] = SECTION.sub(as_rubric, "\n".join(lines)).split("\n")


def skip_routing(app, what, name, member, skip, options):
    """Leave out `set_fit_request` and its kin, which scikit-learn writes into every class."""
    return True if name.endswith("_request") or name == "get_metadata_routing" else None


def setup(app):
    app.connect("autodoc-process-docstring", format_docstring)
    app.connect("autodoc-skip-member", skip_routing)
