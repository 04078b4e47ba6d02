/** Line icons on a grid of 20. */

const PATHS = {
  dashboard: "M3 3h6v8H3zM12 3h5v4h-5zM12 10h5v7h-5zM3 14h6v3H3z",
  sessions: "M3 5h14M3 10h14M3 15h14M7 3v4M13 8v4M9 13v4",
  inbox: "M3 11l2-7h10l2 7v5H3zM3 11h4l1 2h4l1-2h4",
  sandboxes: "M10 2l7 4v8l-7 4-7-4V6zM3 6l7 4 7-4M10 10v8",
  folder: "M3 4h5l2 2h7v10H3z",
  file: "M5 2.5h6l4 4v11H5zM11 2.5v4h4",
  skills: "M10 2l2 6 6 2-6 2-2 6-2-6-6-2 6-2z",
  theme: "M16.5 12A7 7 0 0 1 8 3.5 7 7 0 1 0 16.5 12z",
  language: "M3 10a7 7 0 1 0 14 0 7 7 0 1 0-14 0h14M10 3c-4 4-4 10 0 14 4-4 4-10 0-14",
  leave: "M8 3H4v14h4M13 6l4 4-4 4M17 10H8",
  plus: "M10 4v12M4 10h12",
  minus: "M4 10h12",
  play: "M6 4l10 6-10 6z",
  pause: "M7 4v12M13 4v12",
  send: "M17 3L3 9l6 2 2 6zM9 11l8-8",
  upload: "M10 13V3M6 7l4-4 4 4M3 13v4h14v-4",
  download: "M10 3v10M6 9l4 4 4-4M3 13v4h14v-4",
  trash: "M4 6h12M8 6V3h4v3M5.5 6l.5 11h8l.5-11",
  edit: "M13 3l4 4-10 10H3v-4zM11 5l4 4",
  terminal: "M2.5 4h15v12h-15zM6 8l2 2-2 2M10.5 12H14",
  warning: "M10 3l8 14H2zM10 8v4M10 14.4v.2",
  search: "M3 9a6 6 0 1 0 12 0A6 6 0 1 0 3 9M13.5 13.5L17 17",
  close: "M5 5l10 10M15 5L5 15",
  check: "M4 10.5l4 4 8-9",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export function icon(name) {
  const image = document.createElementNS("http://www.w3.org/2000/svg", "svg");
  const path = document.createElementNS("http://www.w3.org/2000/svg", "path");
  image.setAttribute("viewBox", "0 0 20 20");
  image.setAttribute("aria-hidden", "true");
  path.setAttribute("d", PATHS[name]);
  image.append(path);
  return image;
}
