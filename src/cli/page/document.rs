//! Joins the page's files and its data into one document that can load nothing else.
//!
//! Its content security policy allows one script and one style, by their hashes.

use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use sha2::{Digest, Sha256};

const BODY: &str = include_str!("assets/body.html");

const STYLE: &str = concat!(
    include_str!("assets/theme.css"),
    include_str!("assets/layout.css"),
    include_str!("assets/figures.css"),
);

/// Each comes after those that it imports.
const MODULES: &str = concat!(
    include_str!("assets/data.js"),
    include_str!("assets/dom.js"),
    include_str!("assets/format.js"),
    include_str!("assets/sums.js"),
    include_str!("assets/view.js"),
    include_str!("assets/axes.js"),
    include_str!("assets/chart.js"),
    include_str!("assets/ranking.js"),
    include_str!("assets/amounts.js"),
    include_str!("assets/residency.js"),
    include_str!("assets/columns.js"),
    include_str!("assets/table.js"),
    include_str!("assets/heat.js"),
    include_str!("assets/flame.js"),
    include_str!("assets/totals.js"),
    include_str!("assets/memory.js"),
    include_str!("assets/overview.js"),
    include_str!("assets/main.js"),
);

/// So much of a page's start is enough for [`is_page`].
pub const HEAD_BYTES: u64 = 1024;

/// Whether a file that starts so is a page, of this version or an earlier one.
pub fn is_page(start: &str) -> bool {
    start.starts_with("<!doctype html>") && start.contains("<title>faultmap</title>")
}

/// A browser hashes what it has parsed, in which every line ends in `\n` alone.
fn joined<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    lines.flat_map(|line| [line, "\n"]).collect()
}

fn hash(text: &str) -> String {
    format!("'sha256-{}'", BASE64_STANDARD.encode(Sha256::digest(text)))
}

pub fn write(out: &mut impl Write, data: &Value) -> io::Result<()> {
    let style = joined(STYLE.lines());
    // The modules become one. So an import has to fit on a line, and top-level names must differ.
    let script = joined(MODULES.lines().filter(|line| !line.starts_with("import ")));
    // Only `<` can end a script or start a comment in it, and JSON has it only inside strings.
    let data = data.to_string().replace('<', "\\u003c");
    let policy = format!(
        "default-src 'none'; script-src {}; style-src {}; img-src data:; base-uri 'none'; \
         form-action 'none'; require-trusted-types-for 'script'",
        hash(&script),
        hash(&style),
    );
    write!(
        out,
        r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>faultmap</title>
<link rel="icon" href="data:,">
<style>{style}</style>
</head>
<body>
{BODY}<script id="data" type="application/json">{data}</script>
<script type="module">{script}</script>
</body>
</html>
"#
    )
}
