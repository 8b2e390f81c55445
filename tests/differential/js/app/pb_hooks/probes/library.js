const { failure, throws } = require("../lib/rows.js");
const KEY = "0123456789abcdef0123456789abcdef";
const moment = () => new DateTime("2031-01-31 22:05:06.789Z");

module.exports = {
  hashesOfBinaryText: () => ["ff00", "fe00"].map((hex) => {
    const file = $filesystem.fileFromBytes([...Buffer.from(hex, "hex")], "a.bin"), text = toString(file.reader.open());
    return [$security.sha256(text), $security.md5(text), $security.hs256(text, "key"), [...toBytes(text)]];
  }),
  marksCollate: () => ["a-b", "a_b", "ab", "a1", "a@", "a b", "A.b"].sort((a, b) => a.localeCompare(b)),
  numberThatIsNoDate: () => [1e21, NaN].map((due) => new Record($app.findCollectionByNameOrId("items"), { due }).getString("due")),
  modules: () => [require("../lib/nested"), require(`${__hooks}/lib/rows`) === require("../lib/rows.js"), throws(() => require("./nothing"))],
  conversions: () => [toString(null), toString(1.5), toString(true), toString({ b: 1, a: [2] }), toString([104, 105]), toString(toBytes("é")), toBytes("é"), toBytes([1, 2]), toBytes({ a: 1 }).length],
  buffers: () => [Buffer.from("héllo").toString("base64"), Buffer.from("aGk=", "base64").toString(), Buffer.from("6869zz", "hex").toString(), Buffer.from(toBytes("hi")).toString("hex")],
  hashes: () => [$security.md5("é"), $security.sha256("é"), $security.sha512(""), $security.hs256("a", "k"), $security.hs512("a", "k"), $security.equal("a", "a"), $security.equal("a", "b")],
  random: () => [/^[A-Za-z0-9]{40}$/.test($security.randomString(40)), $security.randomStringWithAlphabet(3, "x"), $security.pseudorandomString(4).length, /^[a-c]{5}-\d$/.test($security.randomStringByRegex("[a-c]{5}-\\d"))],
  webTokens: () => {
    const token = $security.createJWT({ who: "x", n: 1 }, "key", 60);
    return [$security.parseJWT(token, "key").who, Object.keys($security.parseUnverifiedJWT(token)).sort(),
      failure(() => $security.parseJWT(token, "other")), failure(() => $security.parseJWT($security.createJWT({}, "key", -60), "key"))];
  },
  encryption: () => [$security.decrypt($security.encrypt("é secret", KEY), KEY), $security.decrypt("PzEZhJytNgyLvrz9h8cY46XjrluuZ4Q1g2A5TQkUX6MN7l1A0OXsRCI=", KEY),
    failure(() => $security.decrypt($security.encrypt("x", KEY), KEY.toUpperCase())), throws(() => $security.encrypt("x", "short"))],
  dates: () => [moment(), `${moment()}`, moment().unix(), moment().addDate(0, 1, 0), moment().add(90e9), moment().isZero(), new DateTime("nonsense").isZero(),
    moment().after(new DateTime("2030-01-01 00:00:00Z")), moment().compare(moment()), new DateTime("2031-06-01 12:00:00", "Europe/Rome"), new DateTime()],
  durations: () => {
    const span = moment().sub(new DateTime("2031-01-31 20:35:06.289Z"));
    return [span.string(), span.hours(), span.milliseconds(), span > 0, span / 1e9];
  },
  goTimes: () => {
    const time = moment().time();
    return [time.format("2006-01-02T15:04:05.000Z07:00 Mon Jan _2 3:4PM"), time.in(new Timezone("Asia/Tokyo")).format("02/01/06 15h MST"),
      time.unixMilli(), time.year(), `${time.month()}`, +time.weekday(), time, `${time}`];
  },
  javascriptDates: () => [new Date("2031-01-31 22:05:06.789Z").toISOString(), Date.parse(moment().string()), new Date(moment().string().replace(" ", "T")).getTime(),
    new Date("2031-01-31").getTime(), new Date("2031-02-30T00:00:00Z").getTime(), `${new Date("")}`, +new Date(moment())],
  oddDates: () => ["2031-02-29", "2031-13-01", "2031-1-5", "2031-01-31T24:00:00Z", "2031-01-31T10:00Z", "2031-01-31 10:00:00+02:00", "2031-01-31 10:00:00.123456Z", "31/01/2031", "soon 1", "12"]
    .map((text) => Date.parse(text)),
  language: () => [(1234.5).toFixed(2), "a-b".replaceAll("-", "+"), [3, 1].at(-1), "é".normalize("NFD").length, "a".localeCompare("B"), "É".toLowerCase(),
    /\p{L}/u.test("é"), encodeURIComponent("é &"), typeof setTimeout, typeof fetch, typeof URL, ["b", "A", "a", "é", "B", "10", "9"].sort((a, b) => a.localeCompare(b))],
  paths: () => [$filepath.join("a", "../b", "c.txt"), $filepath.base("/a/b/"), $filepath.dir("/a/b"), $filepath.ext("a.tar.gz"), $filepath.clean("a//b/./"), $filepath.split("a/b"), $filepath.rel("/a", "/a/b"), $filepath.match("*.js", "a.js")],
  environment: () => [$os.getenv("PATH") === process.env.PATH, $os.getenv("NO_SUCH_VARIABLE"), process.env.NO_SUCH_VARIABLE],
  files: () => {
    const folder = `${$app.dataDir()}/scratch/deep`;
    $os.mkdirAll(folder, 0o700);
    $os.writeFile(`${folder}/a.txt`, "é", 0o600);
    const seen = [toString($os.readFile(`${folder}/a.txt`)), $os.stat(`${folder}/a.txt`).size(), $os.readDir(folder).map((entry) => [entry.name(), entry.isDir()])];
    $os.removeAll(`${$app.dataDir()}/scratch`);
    return [seen, failure(() => $os.readFile("/no/such/file"))];
  },
  commands: () => [toString($os.cmd("echo", "a b", "$HOME").output()), failure(() => $os.cmd("false").run()), failure(() => $os.cmd("no-such-program").output())],
  store: () => {
    const store = $app.store();
    store.set("probe", { list: [1], text: "x" });
    store.get("probe").text = "y";
    store.setFunc("count", (old) => (old || 0) + 1);
    const seen = [store.get("probe"), store.has("probe"), store.get("none"), store.getOrSet("count", () => 9), store.getOrSet("other", () => 9)];
    ["probe", "count", "other"].forEach((key) => store.remove(key));
    return seen;
  },
  errors: () => [new ApiError(409, "taken", { a: new ValidationError("code", "text"), b: "raw", c: { d: 1 } }), new NotFoundError(), new TooManyRequestsError(""), new ApiError(410)]
    .map((error) => [error.status, error.message, error.data, `${error}`, error instanceof ApiError, error instanceof Error]),
  caught: () => {
    try {
      $app.findRecordById("items", "no");
    } catch (error) {
      return [error.name, error.message, error instanceof Error, error.status, typeof error.value.error, error.value.error(), typeof error.stack];
    }
  },
  logging: () => {
    console.log("sample %s", "line", { a: 1 });
    $app.logger().with("a", 1).withGroup("g").info("sample line", "error", new Error("x"), "odd");
  },
  jobs: () => {
    cronAdd("late", "*/5 1-3 * * *", () => $app.store().set("late", true));
    const mine = () => $app.cron().jobs().filter((job) => !job.id().startsWith("__"));
    // PocketBase gives them in an order that varies.
    const listed = mine().map((job) => [job.id(), job.expression()]).sort();
    mine().forEach((job) => job.run());
    cronRemove("late");
    return [listed, mine().length, $app.store().get("late"), $app.store().get("nightly"), throws(() => $app.cron().add("x", "61 * * * *", () => {}))];
  },
  mailMessage: () => {
    const message = new MailerMessage({ from: { address: "a@example.com" }, to: [{ address: "b@example.com", name: "B" }], subject: "Hi", html: "<p>x</p>" });
    message.cc = [{ address: "c@example.com" }];
    message.to.push({ address: "d@example.com" });
    return [message.from.address, message.to.map((each) => each.address), message.cc[0].name, message.subject, message.text];
  },
  bootstrap: () => $app.store().get("bootstrap"),
};
