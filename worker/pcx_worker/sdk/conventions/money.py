"""Amounts in whole minor units, and ISO 4217 currency codes."""

from pcx_worker.app import App
from pcx_worker.records.fields import NumberField, TextField
from pcx_worker.sdk.conventions.needs import needs
from pcx_worker.sdk.conventions.writes import Write, invariant, require
from pcx_worker.store.sql import quote

# Numbers travel as doubles. Below this, amounts and their sums stay exact.
_LARGEST_AMOUNT = 10**14

_CODES = """
    AED AFN ALL AMD ANG AOA ARS AUD AWG AZN BAM BBD BDT BGN BHD BIF BMD BND BOB BRL BSD BTN BWP BYN
    BZD CAD CDF CHF CLP CNY COP CRC CUP CVE CZK DJF DKK DOP DZD EGP ERN ETB EUR FJD FKP GBP GEL GHS
    GIP GMD GNF GTQ GYD HKD HNL HTG HUF IDR ILS INR IQD IRR ISK JMD JOD JPY KES KGS KHR KMF KPW KRW
    KWD KYD KZT LAK LBP LKR LRD LSL LYD MAD MDL MGA MKD MMK MNT MOP MRU MUR MVR MWK MXN MYR MZN NAD
    NGN NIO NOK NPR NZD OMR PAB PEN PGK PHP PKR PLN PYG QAR RON RSD RUB RWF SAR SBD SCR SDG SEK SGD
    SHP SLE SOS SRD SSP STN SVC SYP SZL THB TJS TMT TND TOP TRY TTD TWD TZS UAH UGX USD UYU UZS VED
    VES VND VUV WST XAF XCD XCG XOF XPF YER ZAR ZMW ZWG
"""
_CURRENCIES = frozenset(_CODES.split())


def amount_field(name: str, what: str, *, required: bool = False) -> NumberField:
    """A field for an amount in whole minor units. If required, it must be above zero."""
    hint = f"{what}, in the currency's minor unit: 1250 is 12.50 EUR."
    return NumberField(
        name, only_int=True, min=0, max=_LARGEST_AMOUNT, required=required, help=hint
    )


def currency_field(*, required: bool = True) -> TextField:
    return TextField("currency", required=required, help="An ISO 4217 code, such as EUR.")


def currencies(app: App, *collections: str) -> None:
    """Refuse a `currency` that is not an ISO 4217 code."""
    for name in collections:
        needs(app, name, "currency")

    @invariant(app, *collections)
    def check(write: Write) -> None:
        if write.record["currency"] and write.changed("currency"):
            known = write.record["currency"] in _CURRENCIES
            require(known, "currency", "Use an ISO 4217 currency code in capitals, such as EUR")


def total(app: App, collection: str, amount: str, /, **equal: object) -> int:
    """The sum of a field over the rows that have these values."""
    conditions = " AND ".join(f"{quote(name)} = ?" for name in equal) or "TRUE"
    query = f"SELECT sum({quote(amount)}) AS total FROM {quote(collection)} WHERE {conditions}"
    return int(app.sql(query, list(equal.values()))[0]["total"] or 0)
