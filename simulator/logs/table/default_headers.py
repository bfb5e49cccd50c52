"""Well-known logs that have no header, and the names of the columns that matter in each."""

from functools import partial

from headend.simulator.delimited import Sheet
from headend.simulator.logs.columns.cell_types import CellType, all_match, column_type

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


def default_header(sheet: Sheet) -> list[str]:
    """Empty if the log is none of them. Other columns are named by their numbers."""

    def dated(*columns: int) -> bool:
        return all(column_type(sheet, column) is CellType.DATETIME for column in columns)

    width, like = sheet.width, partial(all_match, sheet)
    if 16 <= width <= 21 and dated(9, 11):
        # Its settings add uniqueid, userfield, and then peeraccount, linkedid and sequence.
        ids = (c for c in (width - 2, 16) if c >= 16 and like(c, r".*\d\.\d+"))
        call = next(ids, 5)  # or else the caller's channel
        known = _ASTERISK | {call: "linkedid" if call > 16 else "uniqueid"}
    elif 13 <= width <= 17 and dated(4, 6) and like(9, "[A-Z_]+"):
        known = _FREESWITCH
    elif width == 11 and dated(3) and like(4, r"[-+]\d{4}\]") and like(10, r"\d+"):
        known = _ICECAST
    elif 24 <= width <= 30 and dated(8) and like(5, r"[\da-fA-F.:]+") and like(12, r"\d+"):
        known = dict(enumerate(_RADACCT.split()))
    else:
        return []
    return [known.get(column, str(column + 1)) for column in range(width)]
