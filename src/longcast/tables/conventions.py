"""The ways that people write a time, and name its column, as patterns over lower-case text."""

import re
from functools import lru_cache

_MONTH_NAMES = (  # English, German, French, Spanish, Portuguese, Italian and Dutch; each may be cut short
    "january januar jänner janvier enero janeiro gennaio januari",
    "february februar février febrero fevereiro febbraio februari",
    "march märz mrz mars marzo março maart mrt",
    "april avril abril aprile",
    "may mai mayo maio maggio mei",
    "june juni juin junio junho giugno",
    "july juli juillet julio julho luglio",
    "august août agosto augustus",
    "september septembre septiembre setembro settembre",
    "october oktober octobre octubre outubro ottobre",
    "november novembre noviembre novembro",
    "december dezember décembre diciembre dezembro dicembre",
)
MONTHS = {
    name[:length]: month
    for month, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in (3, 4, None)
    if name[:length] != "jui"  # juin or juillet
}
ZONE_HOURS = {"z": 0, "utc": 0, "gmt": 0, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "mez": 1, "mesz": 2}
ZONE_HOURS |= {"est": -5, "edt": -4, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
# A heading such as "Time (CET/CEST)" says whose clocks the column shows.
HEADING_ZONES = {
    r"\b(cet|cest|mez|mesz)\b": "Europe/Brussels",
    r"\b(eet|eest)\b": "Europe/Helsinki",
    r"\bwet ?/ ?west\b": "Europe/Lisbon",
    r"\b(gmt ?/ ?bst|bst ?/ ?gmt)\b": "Europe/London",
    r"\best ?/ ?edt\b": "America/New_York",
    r"\bcst ?/ ?cdt\b": "America/Chicago",
    r"\bpst ?/ ?pdt\b": "America/Los_Angeles",
}

_PIECES = {
    "Y": r"(?P<year>\d{4})",
    "y": r"'?(?P<year>\d{4}|\d\d)",
    "m": r"(?P<month>\d\d?)",
    "d": r"(?P<day>\d\d?)(?:st|nd|rd|th|er)?",
    "name": rf"(?P<name>{'|'.join(MONTHS)})\.?",
    "q": r"(?P<quarter>[1-4])",
    "w": r"(?:w|wk|week|kw|cw) ?(?P<week>\d\d?)",
    "_": r"(?:[-_/., ]*| de )",
}
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? |(?:mo|di|mi|do|fr|sa|so)[a-z]*\.?,? )?"
CLOCK = (
    r"(?P<early>上午|下午)? ?(?P<hour>\d\d?)"
    r"(?:[:.h时点](?P<minute>\d\d)?分?(?:[:.]?(?P<second>\d\d)秒?(?:[.,](?P<fraction>\d{1,9}))?)?)?"
    r" ?(?P<half>[ap])?(?:\.?m\.?| ?uhr)?"
)
_ZONE = rf" ?(?P<zone>{'|'.join(ZONE_HOURS)})? ?(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?"
_TIME_OF_DAY = rf"(?: ?\(?(?:星期|周).\)?)?(?:(?:t|,? +|[_:]| - ){CLOCK}{_ZONE})?(?: \([a-z]+\)| dst)?"
_DAYS = (
    "{Y}[-/.] ?{m}[-/.] ?{d}\\.?",  # 2021-06-28
    "(?P<first>\\d\\d?)[-/.] ?(?P<middle>\\d\\d?)[-/.] ?{y}",  # 28.06.2021, 6/28/21, 21/06/28
    "{y} ?[年년] ?{m} ?[月월] ?{d} ?[日号일]?",  # 2021年6月28日
    "{d}{_}{name}{_}{y}",  # 28 June 2021, 28JUN21
    "{name}{_}{d}[-/, ]+{y}",  # Jun 28, 2021
    "{Y}{_}{name}{_}{d}",  # 2021-Jun-28
    "(?P<year>[12]\\d\\d\\d)(?P<month>\\d\\d)(?P<day>\\d\\d)",  # 20210628
)
_PERIODS = (
    "{Y}(?:[-/.]|[- ]?m){m}",  # 2021-06, 2021M06
    "{m}[-/.]{Y}",  # 06/2021
    "{Y} ?[年년](?: ?{m} ?[月월]份?)?",  # 2021年6月, 2021年
    "{name}{_}{y}",  # June 2021, Jun-21
    "{Y}{_}{name}",  # 2021 Jun
    "{y}{_}q{q}",  # 2021-Q2
    "[qt]{q}{_}{y}",  # Q2 2021, Q2_21
    "{q}\\.? ?(?:q|quartal){_}{y}",  # 2Q21
    "{Y} ?年第?{q}季度?",  # 2021年第2季度
    "{Y}{_}[hs](?P<semester>[12])",  # 2021-H1
    "{Y}{_}{w}(?:-(?P<weekday>[1-7]))?",  # 2021-W26
    "{w}[-_/., ]+{Y}",  # KW 26/2021
    "{Y} ?年第?(?P<week>\\d\\d?)周",  # 2021年第26周
)
TIMES = (
    *(_WEEKDAY + day.format_map(_PIECES) + _TIME_OF_DAY for day in _DAYS),
    *(period.format_map(_PIECES) for period in _PERIODS),
    "(?P<year>[12]\\d\\d\\d)(?P<month>\\d\\d)(?P<day>\\d\\d)[t_ ](?P<hour>\\d\\d)(?P<minute>\\d\\d)(?P<second>\\d\\d)?"
    + _ZONE,  # 20210628T1430Z
)
# Each of those has a year and another part. So short a pattern is quick to compile, and rules out most ids.
TIME_SIGN = r".*\d\D+\d.*|\d.*\D.*|\d{8}.*|[adefgjlmnos]\D{2,13}\d\d(?:\d\d)?"
DOTTED_MONTH = r"[12]\d{3}\.(?:0\d|1[0-2])|[01]\d\.[12]\d{3}"  # could as well be a number
# An interval is known by its start. The first group of each pattern is that start.
INTERVAL = r"^(.*\d:\d\d.*?|.{6,}?)(?: (?:-|to|bis) | ?[\x{2013}~至] ?).*\d.*$"
ISO_INTERVAL = r"^(\d{4}-\d\d-\d\d[^/]*)/\d{4}-.*$"
DATE_DASH_CLOCK = r"^([^:]*) - (\d\d?:\d\d(?::\d\d)?)$"  # not an interval

_DATE_WORDS = "date|datetime|timestamp|datum|fecha|日期|日付|时间|時間|月份|年月|zeitstempel"
_AXIS_WORDS = (
    "time|times|t|ds|dt|ts|step|timestep|time step|time idx|time index|epoch|unix|unix time|period|day|week|month|"
    "quarter|year|yearmonth|year month|yyyymm|yyyymmdd|zeit|tag|woche|monat|jahr|data|jour|mois|année|año|mes|年|年份"
)
TIME_NAME = f"{_DATE_WORDS}|{_AXIS_WORDS}"
CLOCK_NAME = "(?:.* )?(?:time|hr|hour(?: ?[a-z]+ing)?|zeit|uhrzeit|stunde|heure|hora|ora|von|start|时间|时刻|小时|時刻)"
HOUR_ENDING_NAME = "(?:.* )?(?:hour|hr) ?end(?:ing)?|he"
PERIOD_NAME = "(?:.* |settlement)?(?:period|interval|slot|block|half ?hour)(?: ?(?:id|no|number))?|sp|時刻コード|时段"
_ID_NAME = r"(?:.* )?(?:id|sku|code)|item|product|article|account|version|shop|store|.*(?:编号|代码|编码)"
PART_NAMES = {
    "year": "(?:iso |mmwr |epi )?year|yr|yyyy|jahr|année|año|ano|年|年份",
    "quarter": "quarter|qtr|quartal|trimestre|季度",
    "month": "month|mo|mon|mm|monat|mois|mes|月|月份",
    "week": "(?:iso|mmwr|epi|calendar)? ?week(?: ?(?:no|number|num|of ?year))?|wk|kw|woche|semaine|semana|周",
    "day": "day|dy|dd|tag|jour|día|日",
    "day of year": "doy|day ?of ?year|yday|jday|julian(?: ?day)?",
    "hour": "hour|hr|hh|stunde|heure|hora|时|小时",
    "minute": "minute|分",
}
HEADINGS = {  # of columns that each hold one time; the group says which
    "time": r"(?:x(?=\d))?(.*\d\d.*)",
    "number": r"(?:x|y|fy|yr)? ?(\d{1,14})(?: \[.*\])?",
    "month": rf"({'|'.join(MONTHS)}|\d\d?(?=月))[.月]?",
    "quarter": r"(?:q|qtr|quarter) ?([1-4])",
    "week": r"(?:w|wk|week|kw)[_ ]?(\d{1,5})",
    "step": r"(?:d|day|month|period)[_ ]?(\d{1,5})",
}
TOTAL = (
    r"(?:.* )?(?:(?:sub|grand )?totals?|totale|totaal|sum|summe|gesamt|gesamtergebnis|insgesamt|zwischensumme|"
    r"average|mean)(?:[ :].*)?|.*(?:合计|总计|小计|汇总|合計|平均).*"
)


@lru_cache(maxsize=2**14)
def is_named(name: object, pattern: str) -> bool:
    """Whether a heading is one of these names, whatever its case, underscores or remark in brackets."""
    words = re.sub(r"[(\[（].*", "", str(name)[:200]).replace("_", " ").strip().casefold()
    return re.fullmatch(pattern, words) is not None


def names_a_date(name: object) -> bool:
    return is_named(name, rf".*(?:{_DATE_WORDS})(?<!update)(?<!candidate)|date .*|month|week|monat")


@lru_cache(maxsize=2**14)
def names_an_id(name: object) -> bool:
    """Whether 10-20-30 or 1.10 under this heading is a label. "date id" and "month code" are still times."""
    return is_named(name, _ID_NAME) and not is_named(name, f"(?:{TIME_NAME}) .*")


@lru_cache(maxsize=2**14)
def names_a_time(name: object) -> bool:
    return names_a_date(name) or is_named(name, _AXIS_WORDS)
