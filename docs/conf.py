project = "scdha_scanpy"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
default_role = "literal"
myst_heading_anchors = 3
autodoc_typehints = "none"
autodoc_preserve_defaults = False
napoleon_use_rtype = False
html_theme_options = {"page_width": "1150px", "body_max_width": "none"}
