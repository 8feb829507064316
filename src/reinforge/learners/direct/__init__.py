"""DirectRL: ascending a book's net risk-adjusted return through a differentiable simulator."""
