"""An analysis as files and text: tables, the drawing and the HTML page."""
