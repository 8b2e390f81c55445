const dates = [new Date(2025, 2, 10, 15, 4, 5), new Date(2025, 11, 1, 0, 0, 0), new Date(987, 0, 2), new Date(NaN)];
const each = (method) => () => dates.map((date) => date[method]("de-DE", { hour12: true }));

module.exports = {
  ...Object.fromEntries(
    ["toLocaleString", "toLocaleDateString", "toLocaleTimeString", "toString", "toTimeString", "toDateString", "toUTCString"]
      .map((method) => [method, each(method)])),
  joined: () => [`${dates[0]}`, dates[0] + "", dates.slice(0, 2).toLocaleString(), +new Date(String(dates[0]))],
  numbers: () => [1234567.891, -0.5, 1e21].map((number) => number.toLocaleString()),
  letters: () => ["Iİß".toLocaleLowerCase("tr"), "iß".toLocaleUpperCase("tr")],
  staticIsAFunction: () => typeof $apis.static("site", false),
};
