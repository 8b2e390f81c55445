// Amounts: stored in whole minor units, but shown and typed in the units of their currency.

// ISO 4217's decimals, where they are not 2. The browser's own table gives what is usual in
// shops instead, and would show some currencies 100 times too large.
export const DECIMALS = [
  [0, "BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX UYI VND VUV XAF XOF XPF"],
  [3, "BHD IQD JOD KWD LYD OMR TND"],
  [4, "CLF UYW"],
];
const POINT = (0.5).toLocaleString(undefined, { numberingSystem: "latn" })[1] === "," ? "," : ".";

function decimalsOf(currency) {
  return DECIMALS.find(([, codes]) => codes.split(" ").includes(currency))?.[0] ?? 2;
}

// Null unless it is a whole amount with a currency code.
export function formatMoney(minor, currency) {
  if (!/^-?\d+$/.test(minor) || !/^[A-Z]{3}$/.test(currency)) return null;
  const decimals = decimalsOf(currency);
  const digits = { minimumFractionDigits: decimals, maximumFractionDigits: decimals };
  const format = new Intl.NumberFormat(undefined, { style: "currency", currency, ...digits });
  return format.format(`${minor}e-${decimals}`); // as text, which no division has rounded
}

// The amount as a person would type it, such as 12500.50.
export function typedMoney(minor, currency) {
  const decimals = decimalsOf(currency);
  return (Number(minor) / 10 ** decimals).toFixed(decimals).replace(".", POINT);
}

function isSymbolOf(symbol, currency) {
  if (!/^[A-Z]{3}$/.test(currency)) return true;
  const options = { style: "currency", currency, currencyDisplay: "narrowSymbol" };
  return new Intl.NumberFormat("en", options).format(0).includes(symbol.normalize("NFKC"));
}

// Minor units. Either mark can be the decimal one. In 12,500 the reader's locale decides.
export function parseMoney(typed, currency) {
  const decimals = decimalsOf(currency);
  const [symbol] = typed.match(/\p{Sc}/u) ?? [];
  if (symbol && !isSymbolOf(symbol, currency)) {
    throw new Error(`${symbol} is not the sign of ${currency}.`);
  }
  // A gap among the digits only ever separates thousands.
  const bare = typed.replace(/\p{Sc}|[\s'’](?=\d{3}(?!\d))|(?<!\d)\s|\s(?!\d)/gu, "");
  const [, sign, text] = bare.match(/^([-−]?)(.*)$/s);
  for (const point of POINT === "." ? ".," : ",.") {
    const group = point === "." ? "," : "\\.";
    const whole = `\\d*|[1-9]\\d{0,2}(?:${group}\\d{2,3})*${group}\\d{3}`;
    const found = /\d/.test(text) && text.match(`^(${whole})(?:[${point}](\\d*))?$`);
    if (!found) continue;
    const fraction = found[2] ?? "";
    if (fraction.length > decimals && (fraction.length === 3 || Number(fraction.slice(decimals)))) {
      throw new Error(`${currency || "An amount"} has ${decimals || "no"} decimals.`);
    }
    const digits = found[1].replace(/\D/g, "") + fraction.padEnd(decimals, "0").slice(0, decimals);
    if (!Number.isSafeInteger(Number(digits))) throw new Error("That amount is too large.");
    return sign ? -Number(digits) : Number(digits);
  }
  throw new Error(`Must be an amount, such as ${typedMoney(125050, currency)}.`);
}
