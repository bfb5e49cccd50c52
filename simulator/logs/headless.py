"""Well-known logs that have no header, and the names of the columns that matter in each."""

import re

from headend.simulator.delimited import Sheet
from headend.simulator.logs.shapes import Shape, cells_of, shape_in

_ASTERISK = {1: "src", 9: "start", 11: "end", 12: "duration"}
_FREESWITCH = {1: "caller_id_number", 4: "start_stamp", 6: "end_stamp", 7: "duration"}
_FREESWITCH |= {10: "uuid", 11: "bleg_uuid"}
_ICECAST = {0: "client", 3: "end_date", 4: "end_offset", 5: "request", 10: "duration"}
_RADACCT = (
    "radacctid acctsessionid acctuniqueid username realm nasipaddress nasportid nasporttype "
    "acctstarttime acctupdatetime acctstoptime acctinterval acctsessiontime acctauthentic "
    "connectinfo_start connectinfo_stop acctinputoctets acctoutputoctets calledstationid "
    "callingstationid acctterminatecause"
)
"""In the order of FreeRADIUS 3's own schema."""


def usual_header(sheet: Sheet) -> list[str]:
    """Empty if the log is none of them. Other columns are named by their numbers."""

    def stamps(*columns: int) -> bool:
        return all(shape_in(sheet, column) is Shape.STAMP for column in columns)

    def all_like(column: int, pattern: str) -> bool:
        cells = cells_of(sheet, column)
        return bool(cells) and all(re.fullmatch(pattern, cell) for cell in cells)

    width = sheet.width
    if 16 <= width <= 21 and stamps(9, 11):
        # Its settings add uniqueid, userfield, and then peeraccount, linkedid and sequence.
        ids = (c for c in (width - 2, 16) if c >= 16 and all_like(c, r".*\d\.\d+"))
        call = next(ids, 5)  # or else the caller's channel
        known = _ASTERISK | {call: "linkedid" if call > 16 else "uniqueid"}
    elif 13 <= width <= 17 and stamps(4, 6) and all_like(9, "[A-Z_]+"):
        known = _FREESWITCH
    elif width == 11 and stamps(3) and all_like(4, r"[-+]\d{4}\]") and all_like(10, r"\d+"):
        known = _ICECAST
    elif 24 <= width <= 30 and stamps(8) and all_like(5, r"[\da-fA-F.:]+") and all_like(12, r"\d+"):
        known = dict(enumerate(_RADACCT.split()))
    else:
        return []
    return [known.get(column, str(column + 1)) for column in range(width)]
