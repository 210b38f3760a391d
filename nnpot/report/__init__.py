"""An analysis as files and text: tables, drawings, the HTML page, exports and the folder."""
