"""Settings of the manual's site. From the repository's root: ``sphinx-build -W -c docs/site . build/html``.

The source folder is the root, so that the same relative links work on the site and in a clone.
"""

import sys
from pathlib import Path

import xaihydro_grid

sys.path.insert(0, str(Path(__file__).parent))

project = "xaihydro_grid"
version = release = xaihydro_grid.__version__
copyright = "The xaihydro_grid contributors"

extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "generated"]
root_doc = "docs/index"
include_patterns = ["CHANGELOG.md", "CONTRIBUTING.md", "docs/**", "notebooks/**"]
exclude_patterns = [".*", "**/.ipynb_checkpoints", "build", "tests"]

myst_heading_anchors = 3
nb_execution_mode = "off"  # the tests run the notebooks; the site shows their stored outputs
nb_merge_streams = True

default_role = "py:obj"
autodoc_typehints = "none"
autodoc_preserve_defaults = True
autodoc_member_order = "bysource"
autodoc_inherit_docstrings = False
# scikit-learn adds these to every estimator, with links into its own manual.
autodoc_default_options = {"exclude-members": "set_fit_request, set_score_request"}
napoleon_google_docstring = False
napoleon_use_ivar = True
napoleon_use_rtype = False
toc_object_entries = False

html_theme = "furo"
html_title = f"{project} {version}"
html_static_path = ["manual.css"]
html_css_files = ["manual.css"]
html_extra_path = ["index.html"]
html_copy_source = False
