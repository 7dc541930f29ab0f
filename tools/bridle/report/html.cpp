#include "tools/bridle/report/html.h"

#include <algorithm>

#include "common/text/unit_text.h"
#include "common/util/text.h"
#include "tools/bridle/report/style.h"

namespace bridle::cli {

Html::Html(std::string_view text) {
  constexpr std::string_view kSpecial = R"(&<>"')";
  for (const char byte : printable(text)) {
    if (kSpecial.find(byte) == std::string_view::npos) {
      markup_ += byte;
    } else {
      markup_ += fmt::format("&#{};", int{byte});
    }
  }
}

Html page(const Html& title, const Html& subtitle, const Html& body) {
  return Html::format(R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:,">
<title>{0}</title>
<style>{1}</style>
<main>
<header><h1>{0}</h1><p>{2}</p></header>
{3}<footer>Made by Bridle {4} at {5}.</footer>
</main>
</html>
)",
                      title, Html::literal(kStyleSheet), subtitle, body, BRIDLE_VERSION,
                      format_local_time(time_now()));
}

Html section(const Html& title, const Html& body, const Html& note) {
  return body.markup().empty()
             ? Html()
             : Html::format("<section><h2>{}</h2>\n{}{}</section>\n", title, body,
                            note.markup().empty() ? Html() : Html::format("<p class=note>{}</p>\n", note));
}

Html prose(std::string_view text) {
  const size_t open = text.find('`');
  const size_t close = open == std::string_view::npos ? open : text.find('`', open + 1);
  if (close == std::string_view::npos) {
    return text;
  }
  return Html::format("{}<code>{}</code>{}", text.substr(0, open), text.substr(open + 1, close - open - 1),
                      prose(text.substr(close + 1)));
}

Html paragraph(std::string clause) {
  if (clause.empty()) {
    return {};
  }
  clause.front() = static_cast<char>(toupper(static_cast<unsigned char>(clause.front())));
  return Html::format("<p>{}.</p>\n", prose(clause));
}

Html meter(double share) {
  return Html::format(R"(<span class=meter><span style="width:{:.1f}%"></span></span>)",
                      100 * std::clamp(share, 0.0, 1.0));
}

Html tiles(const std::vector<Tile>& figures) {
  Html all;
  for (const Tile& tile : figures) {
    all += Html::format(
        R"(<div><dt>{}</dt><dd><data id="{}" value="{}">{}</data>{}<small>{}</small></dd></div>)", tile.label,
        tile.name, tile.exact, tile.value, tile.share ? meter(*tile.share) : Html(), tile.detail);
  }
  return figures.empty() ? Html() : Html::format("<dl class=tiles>{}</dl>\n", all);
}

Html table(std::string_view alignment, const std::vector<std::vector<Html>>& rows) {
  Html all;
  for (const auto& row : rows) {
    const bool is_heading = &row == &rows.front();
    Html cells;
    for (size_t column = 0; column < row.size(); ++column) {
      cells +=
          Html::format("<{0}{1}>{2}</{0}>", is_heading ? "th" : "td",
                       column < alignment.size() && alignment[column] == 'r' ? " class=r" : "", row[column]);
    }
    all += is_heading ? Html::format("<thead><tr>{}</tr></thead>\n", cells)
                      : Html::format("<tr>{}</tr>\n", cells);
  }
  return rows.size() < 2 ? Html()
                         : Html::format("<div class=scroll tabindex=0><table>{}</table></div>\n", all);
}

}  // namespace bridle::cli
