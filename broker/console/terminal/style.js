/** How a cell looks, and the command that changes it (SGR). */

/**
 * Colours are CSS colours. The first sixteen come from the style sheet.
 * @typedef {{ colour?: string, background?: string, bold?: boolean, dim?: boolean, italic?: boolean,
 *             underline?: boolean, inverse?: boolean, hidden?: boolean, struck?: boolean }} Style
 */

/** @type {Style} */
export const PLAIN = {};

/** @type {Record<number, Style | undefined>} */
const SWITCHES = {
  1: { bold: true },
  2: { dim: true },
  3: { italic: true },
  4: { underline: true },
  7: { inverse: true },
  8: { hidden: true },
  9: { struck: true },
  22: { bold: false, dim: false },
  23: { italic: false },
  24: { underline: false },
  27: { inverse: false },
  28: { hidden: false },
  29: { struck: false },
  39: { colour: undefined },
  49: { background: undefined },
};

/** One of xterm's 256. @param {number} index */
function paletteColour(index) {
  if (index < 16) return `var(--ansi-${index})`;
  if (index >= 232) return rgb(Array(3).fill(8 + 10 * (index - 232)));
  const levels = [36, 6, 1].map((weight) => Math.floor((index - 16) / weight) % 6);
  return rgb(levels.map((level) => level && 55 + 40 * level));
}

/** @param {number[]} channels */
function rgb([red = 0, green = 0, blue = 0]) {
  return `rgb(${red} ${green} ${blue})`;
}

/** Takes "5;N" or "2;R;G;B" from the front. @param {string[]} rest */
function takeColour(rest) {
  return rest.shift() === "5" ? paletteColour(Number(rest.shift() ?? 0)) : rgb(rest.splice(0, 3).map(Number));
}

/** @param {number} code @param {string[]} rest the parameters after it @returns {Style | undefined} */
function changeFor(code, rest) {
  const [tens, digit] = [Math.floor(code / 10), code % 10];
  if (code === 38 || code === 48 || code === 58) {
    const colour = takeColour(rest);
    return { 38: { colour }, 48: { background: colour }, 58: undefined }[code];
  }
  if (digit < 8 && (tens === 3 || tens === 9)) return { colour: paletteColour(tens === 9 ? digit + 8 : digit) };
  if (digit < 8 && (tens === 4 || tens === 10)) return { background: paletteColour(tens === 10 ? digit + 8 : digit) };
  return SWITCHES[code];
}

/** @param {Style} style @param {string} parameters */
export function restyle(style, parameters) {
  const rest = parameters.split(";");
  for (let parameter; (parameter = rest.shift()) !== undefined;) {
    const [code, ...parts] = parameter.split(":");
    // "38:2::R:G:B" has a place for a colour space.
    if (parts.length === 5) parts.splice(1, 1);
    const change = parameter === "4:0" ? SWITCHES[24] : changeFor(Number(code), parts.length ? parts : rest);
    style = Number(code) ? { ...style, ...change } : PLAIN;
  }
  return style;
}
