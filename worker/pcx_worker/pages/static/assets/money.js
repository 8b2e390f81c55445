// Amounts: a `*_minor` column counts the minor unit of its row's `currency`.

// ISO 4217's decimals, where they are not 2. The browser's own table gives what is usual in
// shops instead, and would show some currencies 100 times too large.
const DECIMALS = [
  [0, "BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX UYI VND VUV XAF XOF XPF"],
  [3, "BHD IQD JOD KWD LYD OMR TND"],
  [4, "CLF UYW"],
];

// Null unless it is a whole amount with a currency code.
export function formatMoney(minor, currency) {
  if (!/^-?\d+$/.test(minor) || !/^[A-Z]{3}$/.test(currency)) return null;
  const decimals = DECIMALS.find(([, codes]) => codes.includes(currency))?.[0] ?? 2;
  const digits = { minimumFractionDigits: decimals, maximumFractionDigits: decimals };
  const format = new Intl.NumberFormat(undefined, { style: "currency", currency, ...digits });
  return format.format(`${minor}e-${decimals}`); // as text, which no division has rounded
}
