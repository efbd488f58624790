"""What a column's name says that it holds. Each pattern matches a whole name, as `plain` gives it."""

import re

_THING = (
    "(?:sensor|station|detector|site|link|node|segment|location|counter|loop|device|vds|tmc|arc|road|series"
    "|det|capteur|detektor|zahlstelle|zaehlstelle|zst|messstelle|meetpunt|estacion)"
)
_KEY = "(?:id|ids|no|nr|num|number|code|key|name|identifiant|identifier)"
SENSOR = re.compile(rf"{_THING}s? ?{_KEY}?|{_KEY} ?{_THING}|(?:unique|item) id|detid \d\d")
ID = re.compile(r"(?:.* )?(?:id|identifiant|identifier)(?: .*)?")
TIME = re.compile(
    r"(?:.* )?(?:date ?time|time ?stamps?|times?|dates?|epoch|unix|datum|zeit|zeitstempel|fecha|tijd)(?: .*)?"
    "|ts|ds|dt|t|(?:yy)?yymmdd|(?:jj)?jjmmtt"
)
UTC = re.compile(r"(?:.* )?(?:date|time|datetime|timestamp)?(?:utc|gmt)(?: \D.*)?")  # but not UTC+1
YEAR = re.compile("(?:year|yr|yy|yyyy|jahr|annee|ano|anio|jaar)(?: of data)?")
MONTH = re.compile("(?:month|mon|mo|m|mm|monat|mois|mes|maand)(?: of data)?")
DAY = re.compile("(?:day|d|dd|tag|jour|dia|dag)(?: of data| of month)?")
HOUR = re.compile("hour|hr|hh|hour ?(?:of ?)?day|heure|stunde|uur|hora")
MINUTE = re.compile("minute|min|mi|mm|minuto|minuut")
SLOT = re.compile(r"(?:time ?)?(?:interval|slot|period)(?: (?:no|id|index|number|start))?")
CLOCK = re.compile(
    rf"time|time of day|uhrzeit|(?:seconds?|secs?|minutes)(?: \w+ (?:midnight|day))?|minute of day"
    rf"|{SLOT.pattern}"
)
CALENDAR = re.compile(
    rf"year|month|week|day|minute|weekday|day ?of ?week|dow|wotag|wochentag|holiday|{HOUR.pattern}"
)
DIRECTION = re.compile(
    r"(?:.* )?(?:direction|dir|richtung|sens|sentido|lane|spur)(?: (?:name|id|no|seq|code|of travel))?"
)
STEP = re.compile("(?:time ?)?(?:step|slot)s?|time ?(?:idx|index)")
COUNTER = re.compile(rf"(?:index|idx|id|row|row number|no|nr|level 0|{STEP.pattern})?")
TOTAL = re.compile(
    rf"(?:grand )?(?:totals?|sum|summe|gesamt|totaal|average|avg|mean)|(?:total (?:of )?)?all {_THING}s"
)
ROLE = re.compile("|".join(role.pattern for role in (SENSOR, ID, TIME, CALENDAR, COUNTER, TOTAL)))
_END = rf"(?: ?{_THING})?(?: ?(?:{_KEY}|idx|index))?"
ORIGIN = re.compile(rf"(?:from|source|src|origin|start|upstream|von|u|i){_END}|{_THING} ?(?:from|1|a)")
DESTINATION = re.compile(
    rf"(?:to|target|dst|dest|destination|end|downstream|nach|v|j){_END}|{_THING} ?(?:to|2|b)"
)
LATITUDE = re.compile(r"(?:.* )?(?:lat|latitude|breitengrad|latitud)(?: .*)?")
LONGITUDE = re.compile(r"(?:.* )?(?:lon|lng|long|longitude|langengrad|longitud)(?: .*)?")
DISTANCE = re.compile(
    r".*(?:cost|dist|length|lange|entfernung|time|duration).*|(?:.* )?(?:k?m|met[er]+s|miles?)"
)
WEIGHT = re.compile(r".*(?:weight|similarity|gewicht|poids|adj).*|w")
