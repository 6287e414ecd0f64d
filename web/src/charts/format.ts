const significant = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const exact = new Intl.NumberFormat("en", { maximumFractionDigits: 6 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 });

/** Three significant digits, or whole if larger. What is missing is a dash. */
export function figure(value: number | null | undefined): string {
  if (value === null || value === undefined) return "–";
  return (Math.abs(value) < 100 ? significant : whole).format(value);
}

/** An axis label, which must differ from its neighbours however close they are. */
export function tickLabel(value: number): string {
  return (Math.abs(value) < 100_000 ? exact : compact).format(value || 0);
}
