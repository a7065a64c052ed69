// Numbers, times and users' text, as people read them.

const format = (options) => new Intl.NumberFormat("en", options).format;
const twoDigits = { maximumSignificantDigits: 2, roundingPriority: "morePrecision" };

export const whole = format({ maximumFractionDigits: 0 });
export const number = format({ maximumFractionDigits: 0, ...twoDigits });
export const money = format({ minimumFractionDigits: 2, maximumFractionDigits: 2 });
export const times = (ratio) => `${ratio < 9.95 ? ratio.toFixed(1) : whole(ratio)}×`;
export const megabytes = (bytes) => `${number(bytes / 2 ** 20)} MiB`;
export const plural = (count, noun) => `${whole(count)} ${noun}${whole(count) === "1" ? "" : "s"}`;
export const sentence = (text) =>
  visible(text)
    .replace(/^./, (first) => first.toUpperCase())
    .replace(/\.?$/, ".");

const oneDecimal = format({ style: "percent", minimumFractionDigits: 1, maximumFractionDigits: 1 });
const tiny = format({ style: "percent", minimumSignificantDigits: 2, maximumSignificantDigits: 2 });

export function percent(share) {
  if (share < 1e-5) return share ? "<0.001%" : "0%";
  return (share < 0.01 ? tiny : oneDecimal)(share);
}

/** Whether two bounds are far enough apart to be worth the reader's time. */
export const areApart = (low, high, show) => high > low * 1.01 && show(low) !== show(high);

export const range = (low, high, show) => (areApart(low, high, show) ? `${show(low)}–${show(high)}` : show(low));

export function duration(seconds) {
  const units = [
    [86400, "day"],
    [3600, "hour"],
    [60, "minute"],
  ];
  const [size, unit] = units.find(([size]) => seconds >= 1.5 * size) ?? [1, "second"];
  return plural(seconds / size, unit);
}

/** A time by the reader's own clock, with the date unless that is today. */
export function localTime(time) {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString(
    undefined,
    isToday ? { timeStyle: "medium" } : { dateStyle: "medium", timeStyle: "short" },
  );
}

let timeZone = "UTC";

/** Baskets' times are written in the service's zone, where the days of a slice begin. */
export function useZone(name) {
  timeZone = name;
}

export const shopTime = (time, options) => new Date(time).toLocaleString(undefined, { timeZone, ...options });

/** Such as 2026-03-01 10:00:00, which date boxes and spreadsheets read. */
export const sortableTime = (time) => new Date(time).toLocaleString("sv", { timeZone });

export function moment(time) {
  const isMidnight = sortableTime(time).endsWith("00:00:00");
  return shopTime(time, { dateStyle: "medium", timeStyle: isMidnight ? undefined : "short" });
}

export const secondsBetween = (first, last) => (new Date(last) - new Date(first)) / 1000;

/** From one time to another, with the times of day only if they are close together. */
export function stretch(first, last) {
  const timeStyle = secondsBetween(first, last) < 3 * 86400 ? "short" : undefined;
  const dates = new Intl.DateTimeFormat(undefined, { timeZone, dateStyle: "medium", timeStyle });
  return dates.formatRange(new Date(first), new Date(last));
}

/** Control characters as their symbols, such as ␊, so that two items never look alike for them. */
export const visible = (text) =>
  text.replace(/[\0-\x1f]/g, (control) => String.fromCharCode(0x2400 + control.charCodeAt(0)));
