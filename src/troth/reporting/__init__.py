"""HTML reports. Each job composes a `components.Report`, which `render` converts to HTML."""
