"""Print a pip constraint for the oldest version of each library that pyproject.toml allows."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
for requirement in [*project["dependencies"], *extras["dask"], *extras["fetch"]]:
    print("{}=={}".format(*re.match(r"([\w-]+).*>=([\d.]+)", requirement).groups()))
