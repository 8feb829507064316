"""`reinforge init`: the files that a freqtrade user directory needs."""

import shlex
from importlib.resources import files
from pathlib import Path

CONFIG, BASKET_CONFIG = "config.example.json", "config.basket.json"
PORTFOLIO_CONFIG = "config.portfolio.json"
_PLACES = {
    "Reinforge.py": "freqaimodels/Reinforge.py",
    "ReinforgeStrategy.py": "strategies/ReinforgeStrategy.py",
    "BasketStrategy.py": "strategies/BasketStrategy.py",
    "PortfolioStrategy.py": "strategies/PortfolioStrategy.py",
    CONFIG: CONFIG,
    BASKET_CONFIG: BASKET_CONFIG,
    PORTFOLIO_CONFIG: PORTFOLIO_CONFIG,
}


def template(name: str) -> str:
    return files("reinforge").joinpath("templates", name).read_text(encoding="utf-8")


def write_templates(user_dir: Path) -> dict[Path, bool]:
    """Each file's path, and whether it was written. One that exists is left alone."""
    written = {}
    for name, place in _PLACES.items():
        path = user_dir / place
        path.parent.mkdir(parents=True, exist_ok=True)
        written[path] = not (path.exists() or path.is_symlink())
        if written[path]:
            with path.open("x", encoding="utf-8") as file:
                file.write(template(name))
    return written


def init(user_dir: Path) -> int:
    for path, written in write_templates(user_dir).items():
        print(f"Wrote {path}" if written else f"Kept {path}, which exists already")
    print("\nNext, for a portfolio of 16 perpetuals, long and short, on 1h candles:")
    print(_steps(user_dir, PORTFOLIO_CONFIG, "PortfolioStrategy", "1h", "20221101-", "20240101-"))
    print("\nOr for one model that trades each of 16 spot pairs alone:")
    print(_steps(user_dir, BASKET_CONFIG, "BasketStrategy", "1h", "20201101-", "20240101-"))
    print("\nOr for a PPO agent for each of two pairs of 5m candles:")
    periods = "20240101-20240601", "20240301-20240601"
    print(_steps(user_dir, CONFIG, "ReinforgeStrategy", "5m", *periods))
    return 0


def _steps(
    user_dir: Path, config: str, strategy: str, timeframe: str, downloaded: str, traded: str
) -> str:
    common = shlex.join(["--userdir", str(user_dir), "--config", str(user_dir / config)])
    return (
        f"  freqtrade download-data {common} --timeframes {timeframe} --timerange {downloaded}\n"
        f"  freqtrade backtesting {common} --strategy {strategy} --freqaimodel Reinforge "
        f"--timerange {traded}"
    )
