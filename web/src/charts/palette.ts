// These read on light and dark alike, so a canvas need not be redrawn for a theme or a print.
export const colors = {
  blue: "#3b82f6",
  amber: "#dd8a0b",
  teal: "#12a594",
  violet: "#a06ae8",
  grey: "#8590a2",
  red: "#e5484d",
};

const palette = Object.values(colors);

/** The colour at a place in the palette, which is in the order above. */
export function colorAt(place: number): string {
  return palette[place % palette.length] ?? colors.blue;
}
