#pragma once

namespace bridle::cli {

// NOLINTNEXTLINE(*-avoid-c-arrays)
inline constexpr char kStyleSheet[] = R"css(
:root { color-scheme: light dark; --page: #fff; --card: #f4f6f8; --ink: #1b232c; --soft: #56626f; --line: #d5dbe1;
  --used: #1769aa; --held: #b7d3ea; --limit: #b3401a; --mark: #5f4bb6; --save: #17744a; --pause: #8895a3; }
@media screen and (prefers-color-scheme: dark) {
  :root { --page: #13181e; --card: #1d252e; --ink: #e4e9ee; --soft: #9eabb8; --line: #34404c;
    --used: #62aee9; --held: #2d4b66; --limit: #f2946f; --mark: #b3a4f5; --save: #62cf9b; --pause: #6f7d8b; }
}
* { box-sizing: border-box; }
body { margin: 0; background: var(--page); color: var(--ink); font: 15px/1.45 system-ui, sans-serif; }
main { max-width: 60rem; margin: auto; padding: 1.25rem 1rem; }
h1 { margin: 0; font-size: 1.6rem; line-height: 1.2; }
h2 { margin: 2rem 0 .6rem; font-size: 1.1rem; break-after: avoid; }
h1, p, dd, li { overflow-wrap: anywhere; }
p { margin: .4rem 0; }
header p, footer, small, dt, th, .note, .axis, .key { color: var(--soft); }
footer, small, .note, .axis, .key { font-size: .82rem; }
footer { margin-top: 2.5rem; }
code { padding: .05rem .35rem; border-radius: 4px; background: var(--card); font: .92em ui-monospace, monospace; }

.tiles { display: grid; grid-template-columns: repeat(auto-fit, minmax(9.5rem, 1fr)); gap: .6rem; margin: 1rem 0; }
.tiles > div { padding: .6rem .8rem; border-radius: 8px; background: var(--card); break-inside: avoid; }
.tiles dd { margin: 0; }
.tiles data { display: block; font-size: 1.55rem; font-weight: 600; }
.meter { display: block; min-width: 4rem; height: .45rem; margin: .35rem 0; border-radius: 4px; background: var(--line);
  overflow: hidden; }
.meter span { display: block; height: 100%; background: var(--used); }
td:has(.meter) { width: 30%; vertical-align: middle; }
.facts { display: grid; grid-template-columns: max-content 1fr; gap: .2rem 1rem; margin: 0; }
.facts dd { margin: 0; min-width: 0; }
ul { margin: 0; padding: 0; list-style: none; }
li { margin: .4rem 0; }
li code { font-weight: 600; white-space: nowrap; }

.scroll { overflow-x: auto; }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .3rem .7rem .3rem 0; border-bottom: 1px solid var(--line); text-align: left; vertical-align: top; }
th { font-size: .82rem; font-weight: 500; vertical-align: bottom; }
tr { break-inside: avoid; }
.r { text-align: right; }
td.r, time { white-space: nowrap; }
.text { display: block; min-width: 8rem; overflow-wrap: anywhere; }

figure { margin: 1rem 0; break-inside: avoid; }
figcaption { display: flex; flex-wrap: wrap; gap: 0 1rem; align-items: baseline; }
.key::before { content: ""; display: inline-block; width: .9rem; height: .6rem; margin-right: .3rem; background: var(--used); }
.key.held::before { background: var(--held); }
.key.pause::before { background: var(--pause); opacity: .35; }
.key.limit::before { height: 0; border-top: 2px dashed var(--limit); background: none; vertical-align: middle; }
.plot { position: relative; height: 9rem; margin: 1.5rem 0 .15rem 3.2rem; border: solid var(--line); border-width: 0 0 1px 1px; }
.plot svg { display: block; width: 100%; height: 100%; overflow: visible; }
.plot path { vector-effect: non-scaling-stroke; }
path.used { fill: var(--used); }
path.held { fill: var(--held); }
path.pause { fill: var(--pause); opacity: .35; }
path.limit { stroke: var(--limit); stroke-width: 2; stroke-dasharray: 6 4; }
path.grid { stroke: var(--line); }
.plot .axis { position: absolute; right: 100%; padding-right: .35rem; transform: translateY(50%); white-space: nowrap; }
.axis.x { display: flex; justify-content: space-between; gap: 1rem; margin-left: 3.2rem; }
.mark { position: absolute; top: 0; height: 100%; border-left: 1px solid; color: var(--mark); }
.mark.save, .badge.save { color: var(--save); }
.badge { display: inline-block; min-width: 1.2rem; border: 1px solid; border-radius: .6rem; background: var(--page);
  color: var(--mark); font-size: .72rem; line-height: 1.1rem; text-align: center; }
.mark .badge { position: absolute; bottom: 100%; transform: translateX(-50%); }

@media (max-width: 30rem) {
  body { font-size: 14px; }
  main { padding-right: 1.1rem; }
  .plot { height: 7rem; }
  time { white-space: normal; }
  th, td { padding-right: .5rem; }
  .text { min-width: 4.5rem; }
  .meter { min-width: 2.5rem; }
  td:has(.meter) { width: 20%; }
}
@media print {
  * { print-color-adjust: exact; -webkit-print-color-adjust: exact; }
  body { font-size: 10pt; }
  main { max-width: none; }
  .scroll { overflow: visible; }
}
)css";

}  // namespace bridle::cli
