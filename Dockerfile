FROM freqtradeorg/freqtrade:2026.9_freqairl

COPY --chown=ftuser:ftuser pyproject.toml constraints.txt README.md LICENSE /tmp/reinforge/
COPY --chown=ftuser:ftuser src /tmp/reinforge/src
RUN pip install --user --no-cache-dir --constraint /tmp/reinforge/constraints.txt \
        '/tmp/reinforge[cluster]' optuna-dashboard \
    && rm -r /tmp/reinforge \
    && python -c 'from reinforge.freqai.live.startup import warm_up; warm_up()'
