// What the saved figures share.
const FIGURE = { width: 900, height: 720, ratio: 2, line: 19, nameWidth: 300, pad: 20 };
const measuring = Object.assign(document.createElement("canvas").getContext("2d"), { font: `14px ${FONT}` });

/** Breaks at spaces where it can, and leaves nothing out. */
function wrapped(text, width) {
  const lines = [""];
  for (const word of text.split(/(?<= )/)) {
    for (const piece of measuring.measureText(word).width > width ? [...word] : [word]) {
      if (lines.at(-1) && measuring.measureText(lines.at(-1) + piece).width > width) lines.push("");
      lines[lines.length - 1] += piece;
    }
  }
  return lines;
}

function drawDisc(context, x, y, diameter, colour) {
  context.fillStyle = colour;
  context.beginPath();
  context.arc(x, y, diameter / 2, 0, 2 * Math.PI);
  context.fill();
}

/** From x = 0, with the texts of its start, middle and end below it. */
function drawColourBar(context, y, colours, ticks) {
  colours.forEach((colour, shade) => {
    context.fillStyle = colour;
    context.fillRect(2 * shade, y, 2, 16);
  });
  context.fillStyle = INK;
  ticks.forEach((text, i) => {
    context.textAlign = ["left", "center", "right"][i];
    context.fillText(text, i * colours.length, y + 30);
  });
}
