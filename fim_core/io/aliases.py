"""The one table of what columns are called, and finding a column by its name.

A pattern matches a whole name in lower case, without accents, spaces or punctuation. The words are
English, German, French, Spanish, Portuguese, Italian and Dutch.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import product

from fim_core.errors import InputError

_KEY = "(?:id|no|nr|num|number|key|code)"
_NUMBER = f"(?:{_KEY}|n|nummer|numero|cod|codigo|codice|ref|reference|referencia)"
_OF = "(?:d|de|del|dela|della|da|do|di|du)?"
_SALE = "(?:order|invoice|transaction|trans|txn|basket|cart|receipt|bill|session)"
_SALES = (
    "order|salesorder|invoice|ticket|bon|kassenbon|beleg|rechnung|bestell|bestellung|auftrag"
    "|transaktion|vorgang|commande|facture|panier|pedido|factura|recibo|transaccion|orden|fatura"
    "|encomenda|transacao|ordine|fattura|scontrino|transazione|bestel|bestelling|factuur|kassabon"
    "|transactie"
)
# Alone, these may as well be money.
_DEALS = "sale|purchase|check|transaction|receipt|verkauf|vente|venta|venda|vendita|verkoop"
THING = "(?:line)?(?:item|product|article|stock)"
_THINGS = "artikel|produkt|produit|articulo|producto|artigo|produto|articolo|prodotto"
_NAME = "name|naam|nom|nombre|nome|bezeichnung|libelle|designation|omschrijving"
_DESCRIPTION = "beschreibung|descripcion|descricao|descrizione|beschrijving"
_PERSON = "customer|member|user|client"
_PEOPLE = (
    f"{_PERSON}|household|shopper|visitor|buyer|loyalty|loyaltycard|kunde|kunden|cliente|klant"
)
_WHEN = "(?:date|time|datetime|timestamp)"
_DAY = "date|dt|datum|fecha|data"
_CLOCK = "time|hour|uhrzeit|zeit|heure|hora|ora|tijd"
_STORE = "store|shop|branch|outlet|filiale|magasin|boutique|tienda|sucursal|loja|negozio|winkel"
_PRICE = "preis|prix|precio|preco|prezzo|prijs"
_DISCOUNT = "discount|discnt|rabatt|remise|descuento|desconto|sconto|korting"
_TITLE = "(?:name|code|id|no|nr|number)?"
BASKET = f"{_SALE}{_KEY}?|tid"


def _pair(first: str, second: str) -> str:
    """Match two words either way round, as in `Bestellnummer` and `N° de commande`."""
    return f"(?:{first})s?(?:{second})|(?:{second}){_OF}(?:{first})"


# Each role has ranks of patterns. A column of an earlier rank is preferred.
ALIASES: dict[str, tuple[str, ...]] = {
    "order": (
        f"{BASKET}|amazonorderid|(?:order)?incrementid",
        _pair(f"{_SALES}|{_DEALS}", _NUMBER),
        _SALES,
    ),
    "item_code": (
        f"{THING}?sku{_KEY}?",
        f"(?!item){THING}{_KEY}",
        THING + _KEY,
        "barcode|ean|upc",
        _pair(f"{THING}|{_THINGS}|art", _NUMBER),
        "listingid|asin|gtin|plu|isbn",
    ),
    # Never `item_id`, which often numbers the lines.
    "stable_id": ("(?:listing|variant)id|asin", "productid"),
    "item_name": (
        f"{THING}s?(?:name|title)",
        f"{THING}s?|skus",
        f"(?:{THING}s?)?description",
        "menuitem",
        _pair(f"{THING}|{_THINGS}", f"{_NAME}|{_DESCRIPTION}"),
        f"{_THINGS}|bezeichnung|libelle|designation|omschrijving",
        _DESCRIPTION,
    ),
    "name": (f"title|{_NAME}",),
    "quantity": (
        f"{THING}?(?:quantity|qty)(?:ordered|sold)?",
        "quantity(?:refund|purchased|shipped)",
        "(?:order|ordered|sold|sales)(?:quantity|qty)|units|unitssold|pieces|menge|anzahl|stuck"
        "|quantite|qte|cantidad|unidades|quantidade|qtd|qtde|quantita|qta|aantal|hoeveelheid",
    ),
    "time": (
        f"(?:{_SALE}|purchase|sale)+{_WHEN}",
        "(?:created|ordered)at|datetime|timestamp",
        _WHEN,
        _pair(f"{_SALES}|{_DEALS}", f"{_DAY}|ts"),
        f"{_DAY}|zeitstempel|fechahora|datahora|dataora|(?:placed|purchased|sold|processed)(?:at|on)",
    ),
    "clock": (f"(?:{_SALE}|purchase|sale)*time", f"{_CLOCK}|{_pair(_SALES, _CLOCK)}"),
    "zone": ("timezone",),
    "customer": (_pair(_PEOPLE, _NUMBER), _PEOPLE, f"(?:{_PEOPLE})?email(?:address)?"),
    "store": (f"(?:sales)?(?:{_STORE}|filiaal|location){_TITLE}", _pair(_STORE, _NUMBER)),
    "till": (
        f"(?:till|register|(?:pos)?terminal|kassen?|kassa|caisse|caja|caixa|cassa){_NUMBER}?",
    ),
    "segment": (
        "(?:shipping|shipto|ship|billing|billto|delivery|sales|order|store|shop)?"
        f"(?:country|countryregion|region|store|shop|branch|outlet|channel){_TITLE}"
        f"|(?:sales|order|store|shop)?location{_TITLE}",
        f"(?:{_STORE}|filiaal|land|pays|pais|paese|regiao|regione|regio|kanaa?l|canale?){_NUMBER}?",
    ),
    "line_total": (
        "(?:line|lineitem|row)(?:total|amount|value)",
        "netsales",
        "grosssales",
        "itemtotal|sales(?:value|amount)|extendedprice|positionsbetrag|regeltotaal",
    ),
    "price": (
        "(?:unit|lineitem|product)?price|price(?:each|perunit)",
        f"soldfor|(?:sales?|selling)price|(?:einzel|stuck|stuks?|verkaufs|eenheids)?(?:{_PRICE})"
        "(?:unitaire|unitario|perstuk)?",
    ),
    # The total of a line or of its whole order.
    "sum": (
        "sales|revenue|amount|netamount|total|total(?:price|amount)|subtotal|umsatz|betrag|gesamt"
        "|gesamtpreis|summe|montant|importe|valor|valortotal|importo|totale|bedrag|totaal|omzet",
    ),
    "discount": (
        f"(?:line|lineitem|item)(?:{_DISCOUNT})(?:amount)?",
        f"(?:{_DISCOUNT})s?(?:amount|betrag|value|percent|percentage|pct|rate)?",
    ),
    "currency": ("currency(?:code)?|wahrung|waehrung|devise|moneda|moeda|valuta",),
    "status": (
        "(?:order|financial|payment|transaction|item|line|bestell|zahlungs)?status"
        f"|(?:statut|etat|estado|stato|situacao)(?:{_OF}(?:{_SALES}))?",
    ),
    "cancelled": (
        "(?:is)?(?:void|voided|cancell?ed|storniert|storno|annulee?|anulado|cancelado|annullato"
        "|geannuleerd)(?:at|on|date)?",
    ),
    "event": ("event|event(?:type|name)|action|behaviou?r(?:type)?",),
    "row_number": (r"|index|unnamed\d+|indexlevel\d+",),
}
ITEM = ("item_code", "item_name")
USUAL = ("order", *ITEM, "customer", "quantity", "time", "price")
_LINES = re.compile(
    r"(?i)(?:(?:order|invoice|sales?)[ _]?)?(?:lines?|line[ _]?items?|items|\w*zeilen|\w*positionen"
    r"|\w*regels|(?:lignes|l[ií]neas|linhas|righe)[^/]*) ?[/.:>] ?"
)
_NAMES_SHOWN = 8


@lru_cache(maxsize=1 << 12)
def plain(name: str) -> str:
    """Return a column's name without its letter case, accents and punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKD", name).lower())


@lru_cache(maxsize=1 << 12)
def _bare(name: str) -> str:
    """Like `plain`, and without a prefix such as `Order Lines/` or a unit such as `(EUR)`."""
    prefix = _LINES.match(name)
    return plain(re.sub(r"(?<=\w) ?\(.*\)$", "", name[prefix.end() if prefix else 0 :]))


def matching(names: Sequence[str], pattern: str) -> list[str]:
    fits = re.compile(pattern).fullmatch
    return [name for name in names if fits(plain(name))]


def ranks(names: Sequence[str], role: str) -> Iterator[list[str]]:
    """Yield the names that fit the role, a rank at a time, from the best."""
    if not (names := named(names, role)):
        return
    for spell, pattern in product((plain, _bare), ALIASES[role]):
        if found := [name for name in names if re.fullmatch(pattern, spell(name))]:
            yield found


def named(names: Sequence[str], *roles: str) -> list[str]:
    """Return the names that fit any of the roles, in their own order."""
    return [name for name in names if _fits(name, roles)]


@lru_cache(maxsize=1 << 14)
def _fits(name: str, roles: tuple[str, ...]) -> bool:
    spellings = {plain(name), _bare(name)}
    return any(re.fullmatch("|".join(ALIASES[role]), it) for role in roles for it in spellings)


def renamed(text: str, names: Sequence[str]) -> tuple[str, str]:
    """Read COLUMN or NAME=COLUMN, and return the name, if any, and the column."""
    name, _, column = ("", "", text) if text in names else text.rpartition("=")
    return name.strip(), column_of(column, names)


def column_of(given: str, names: Sequence[str]) -> str:
    """Return the column that the user means, whatever its letter case."""
    if given in names:
        return given
    if len(alike := [each for each in names if plain(each) == plain(given)]) == 1:
        return alike[0]
    raise InputError(f"the table has no column {given!r}, only {listed(names)}", choices=names)


def listed(names: Sequence[str], between: str = ", ") -> str:
    more = ", …" if len(names) > _NAMES_SHOWN else ""
    return between.join(map(repr, names[:_NAMES_SHOWN])) + more or "no columns"
