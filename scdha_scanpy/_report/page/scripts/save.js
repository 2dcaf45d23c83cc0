// Handing the reader a file.

/** The file's name is the report's title, then what the file shows. */
function save(blob, what, ending) {
  const safe = (text, length) => text.replace(/[^\p{L}\p{N}.+]+/gu, "_").slice(0, length).replace(/^[_.]+|[_.]+$/g, "");
  const download = `${[safe(document.title, 40), safe(what, 70)].filter(Boolean).join("_")}.${ending}`;
  const href = URL.createObjectURL(blob);
  element("a", [], { href, download }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** A spreadsheet runs text that starts like a formula, so such text gets an apostrophe first. */
function csvField(value) {
  if (typeof value !== "string") return value ?? "";
  const text = /^\s*[=+\-@]|^[\t\r]/.test(value) ? `'${value}` : value;
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/** With a byte order mark, without which Excel misreads UTF-8. */
function saveCsv(rows, what) {
  const lines = rows.map((row) => `${row.map(csvField).join(",")}\r\n`);
  save(new Blob(["\ufeff", ...lines], { type: "text/csv" }), what, "csv");
}
