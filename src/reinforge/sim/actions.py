"""freqtrade's five actions, and when each is allowed."""

from reinforge.compiled import inlined

NEUTRAL, ENTER_LONG, EXIT_LONG, ENTER_SHORT, EXIT_SHORT = range(5)
ACTION_NAMES = ("neutral", "enter_long", "exit_long", "enter_short", "exit_short")
N_ACTIONS = len(ACTION_NAMES)

SHORT, FLAT, LONG = -1, 0, 1


@inlined
def is_allowed(action: int, side: int, usable: bool, can_short: bool) -> bool:
    if action == NEUTRAL:
        return True
    if not usable:
        # Strategies ignore every signal on a candle whose `do_predict` is not 1.
        return False
    if side == FLAT:
        return action == ENTER_LONG or (action == ENTER_SHORT and can_short)
    return action == (EXIT_LONG if side == LONG else EXIT_SHORT)


@inlined
def has_bit(flags: int, action: int) -> bool:
    return (flags >> action) & 1 == 1


@inlined
def entry_to(side: float) -> int:
    return ENTER_LONG if side > 0 else ENTER_SHORT


@inlined
def exit_from(side: float) -> int:
    return EXIT_LONG if side > 0 else EXIT_SHORT
