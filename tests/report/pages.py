"""Reading a report: as a file, and as its reader sees it in a browser."""

import base64
import csv
import json
import re
import zlib
from html import unescape

import numpy as np
import pandas as pd

# The number of pixels of one colour, and their mean place in CSS pixels.
_FIND = """(canvas, [r, g, b]) => {
  const { data, width } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  let [n, x, y] = [0, 0, 0];
  for (let i = 0; i < data.length; i += 4)
    if (data[i] == r && data[i + 1] == g && data[i + 2] == b)
      [n, x, y] = [n + 1, x + i / 4 % width, y + i / 4 / width];
  return [n, x / n * canvas.clientWidth / width, y / n * canvas.clientWidth / width];
}"""
RED, BLUE, GREEN, NOT_DETECTED = (255, 0, 0), (0, 0, 255), (0, 128, 0), (0xD9, 0xDD, 0xE3)


def sections(page):
    return dict(re.findall(r'<section id="(\w+)">(.*?)</section>', page, re.S))


def words(html):
    html = re.sub(r"<(script|style).*?</\1>", "", html, flags=re.S)
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", html)).split())


def data(page, name="report-data"):
    return json.loads(re.search(f'id="{name}">(.*?)</script>', page)[1])


def unpack(text, dtype):
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), dtype)


def layers(page):
    return {layer["title"]: layer for layer in data(page)["layers"]}


def tables(page):
    """By name, with each group's own name in place of its number."""
    found = data(page)
    names = [name for layer in found["layers"] for name in layer.get("names", ())]

    def values(column):
        if column["kind"] not in ("group", "name", "type"):
            return column["values"]
        return [names[value] if isinstance(value, int) else value for value in column["values"]]

    return {
        table["name"]: pd.DataFrame({c["heading"]: values(c) for c in table["columns"]})
        for table in found["tables"]
    }


def cell_values(page):
    """The map's cells that have genes, by their positions there, and every gene that they have."""
    genes = data(page, "gene-data")
    names = json.loads(unpack(genes["names"], np.uint8).tobytes())[0][: genes["n_detected"]]
    if (cells := genes["cells"]) is None:
        return pd.DataFrame()
    planes = np.hstack([unpack(chunk, np.uint8).reshape(3, -1) for chunk in cells["chunks"]])
    by_gene = np.split(planes.astype(int), unpack(cells["counts"], "<u2").cumsum()[:-1], axis=1)
    values = np.zeros((cells["count"], len(names)), np.float32)
    for gene, (low, high, shades) in enumerate(by_gene):
        values[(low + 256 * high).cumsum(), gene] = shades / 100
    values *= unpack(cells["highest"], "<f4")
    return pd.DataFrame(values, unpack(cells["positions"], "<u2"), names)


def log_normalised(adata):
    matrix = adata.X.toarray()
    depth = matrix.sum(axis=1, keepdims=True)
    return pd.DataFrame(np.log1p(matrix / depth * np.median(depth)), columns=adata.var_names)


def find(page, color):
    page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
    count, *place = page.locator("canvas").evaluate(_FIND, color)
    return count, np.array(place)


def point_at(page, place):
    page.locator("canvas").hover(position={"x": place[0], "y": place[1]})


def download(page, button):
    page.wait_for_timeout(120)  # Chromium drops a page's downloads beyond ten in a second
    with page.expect_download() as started:
        button.click()
    return started.value


def csv_rows(file):
    with open(file.path(), encoding="utf-8-sig", newline="") as text:
        return list(csv.reader(text))


def downloaded_table(page, place):
    head, *rows = csv_rows(download(page, page.locator(f"{place} .download").first))
    return pd.DataFrame(rows, columns=head)
