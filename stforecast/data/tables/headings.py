"""What a column's name says that it holds. Each pattern matches a whole name, as `plain` gives it."""

import re

_THING = (
    "(?:sensor|station|detector|site|link|node|segment|location|counter|loop|device|vds|tmc|arc|road|series"
    "|capteur|detektor|zahlstelle|messstelle|meetpunt|estacion)"
)
_KEY = "(?:id|ids|no|nr|num|number|code|key|name|identifiant|identifier)"
SENSOR = re.compile(rf"{_THING}s? ?{_KEY}?|{_KEY} ?{_THING}|(?:unique|item) id")
ID = re.compile(r"(?:.* )?(?:id|identifiant|identifier)(?: .*)?")
TIME = re.compile(
    r"(?:.* )?(?:date ?time|time ?stamps?|times?|dates?|epoch|unix|datum|zeit|zeitstempel|fecha|tijd)(?: .*)?"
    "|ts|ds|dt|t"
)
HOUR = re.compile("hour|hr|hour of day|heure|stunde|uur|hora")
CALENDAR = re.compile(rf"year|month|week|day|minute|weekday|day ?of ?week|dow|holiday|{HOUR.pattern}")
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
