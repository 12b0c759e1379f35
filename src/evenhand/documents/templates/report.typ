// Every string of the report is data, which Typst prints as it is. Never pass one to `eval`.
#let report = json(bytes(sys.inputs.report))

#let (ink, muted, rule, accent) = (rgb("#1c2733"), rgb("#5b6773"), rgb("#dfe4e9"), rgb("#1f4e79"))
#let tones = (flagged: rgb("#b3261e"), within_tolerance: rgb("#1b6b44"), inconclusive: rgb("#8a6100"), not_assessed: muted)
#let (margin, gap) = (20mm, 8pt)
#let full = 210mm - 2 * margin

// Typst lets a word run over the edge, so one wider than its room may break after any letter.
#let wrapped(words, room: full - 12mm) = context {
  if measure(words).width <= room { return words }
  words.split(" ").map(word => if measure(word).width > room { word.clusters().join(box()) } else { word }).join(" ")
}

#let shortened(words, room) = context {
  let letters = words.replace("\n", " ").clusters()
  let kept = calc.min(letters.len(), 140)
  while measure(letters.slice(0, kept).join()).width > room { kept -= 1 }
  letters.slice(0, kept).join() + if kept < letters.len() { "…" }
}

#let note(words) = block(above: 6pt, text(8pt, muted, wrapped(words)))

#let styled(cell, body) = if cell.verdict == none { body } else { text(tones.at(cell.verdict), weight: "bold", body) }

// The least width in which a column reads well, and the width in which none of it wraps.
#let extent(column) = {
  let cells = ((text: column.title, verdict: none, unbroken: false), ..column.cells).dedup()
  let widest(parts) = calc.max(0pt, ..parts.map(part => measure(part).width)) + 0.5pt
  let words = cells.map(cell => if cell.unbroken { styled(cell, cell.text) } else { cell.text.split() }).flatten()
  let most = widest(cells.map(cell => styled(cell, cell.text)))
  let least = calc.max(widest(words.dedup()), if column.numeric { 0pt } else { calc.min(most, 9em.to-absolute()) })
  (least: calc.min(least, 13em.to-absolute()), most: most)
}

#let needed(columns) = columns.map(column => column.least + gap).sum() - gap

// Spare room goes to the columns that would wrap, and what is left after that to all alike.
#let widths(columns) = {
  let spare = full - needed(columns)
  let wishes = columns.map(column => calc.min(column.most - column.least, spare))
  let granted = if wishes.sum() > spare { spare / wishes.sum() } else { 1 }
  let rest = (spare - granted * wishes.sum()) / columns.len()
  columns.zip(wishes).map(((column, wish)) => column.least + granted * wish + rest)
}

#let ruled(caption, columns) = {
  let rooms = widths(columns)
  let count = columns.first().cells.len()
  let last = columns.len() - 1
  let titles = columns.zip(rooms).map(((column, room)) => table.cell(
    align: bottom, stroke: (bottom: 0.6pt + ink), text(muted, wrapped(column.title, room: room)),
  ))
  let cells = range(count).map(at => {
    let row = columns.map(column => column.cells.at(at))
    // A row stays on one page, unless it may be taller than a page.
    let is-tall = row.any(cell => cell.text.len() > 400 or cell.text.split("\n").len() > 20)
    row.zip(rooms, columns).map(((cell, room, column)) => table.cell(
      breakable: is-tall,
      // Measuring takes most of the time, and is needless where the column's widest cell fits.
      styled(cell, if column.most <= room { cell.text } else { wrapped(cell.text, room: room) }),
    ))
  })
  block(above: 16pt, below: 6pt, table(
    columns: rooms.enumerate().map(((at, room)) => room + if at < last { gap } else { 0pt }),
    align: columns.map(column => if column.numeric { right } else { left }),
    inset: (x, _) => (y: 4pt, left: 0pt, right: if x < last { gap } else { 0pt }),
    stroke: (_, y) => if y > 0 { (bottom: 0.4pt + rule) },
    table.header(
      table.cell(colspan: last + 1, align: left, text(9.5pt, weight: "bold", wrapped(caption))),
      ..if columns.any(column => column.title != "") { titles },
    ),
    ..cells.flatten(),
  ))
}

// A table too wide for the page is set smaller, and then in parts that each repeat its leading labels.
#let fitted(part, sizes: (8.5pt, 7.75pt, 7pt)) = text(sizes.first(), context {
  let columns = part.columns.map(column => column + extent(column))
  if needed(columns) > full and sizes.len() > 1 { return fitted(part, sizes: sizes.slice(1)) }
  let labels = 1
  while labels < calc.min(3, columns.len()) and not columns.at(labels).numeric { labels += 1 }
  let parts = (columns.slice(0, labels),)
  for column in columns.slice(labels) {
    if needed((..parts.last(), column)) > full { parts.push(columns.slice(0, labels)) }
    parts.last().push(column)
  }
  for (at, columns) in parts.enumerate() {
    ruled(part.caption + if parts.len() > 1 { " (part " + str(at + 1) + " of " + str(parts.len()) + ")" }, columns)
  }
})

#let chart(part) = block(breakable: false, above: 16pt, below: 16pt, context {
  let drawn = image.with(bytes(part.svg), format: "svg", alt: part.caption)
  let size = measure(drawn())
  drawn(width: size.width * calc.min(1, full / size.width, 225mm / size.height))
  note(part.caption)
})

#let form(part) = block(breakable: false, grid(
  columns: (35mm, 100mm), column-gutter: gap, align: bottom,
  ..part.fields.map(field => (
    text(muted, wrapped(field, room: 35mm)), box(width: 100%, height: 12mm, stroke: (bottom: 0.6pt + ink)),
  )).flatten(),
))

#let layouts = (
  Paragraph: part => par(wrapped(part.text)),
  Bullets: part => list(spacing: 9pt, ..part.items.map(wrapped)),
  Grid: part => context {
    let body = if part.columns != () { fitted(part) } + part.notes.map(note).join()
    // A short table stays on one page, with its notes. One of many rows need not be laid out to know that it is tall.
    let is-tall = part.columns.any(column => column.cells.len() > 18) or measure(body, width: full).height > 85mm
    block(above: 16pt, below: 14pt, breakable: is-tall, body)
  },
  Chart: chart,
  Form: form,
)

#let section(part) = {
  heading(wrapped(part.title))
  for (at, each) in part.blocks.enumerate() {
    // An opening paragraph stays with what it introduces.
    let leads = at == 0 and each.kind == "Paragraph" and part.blocks.len() > 1
    let drawn = layouts.at(each.kind)(each)
    if leads { block(sticky: true, drawn) } else { drawn }
  }
}

// With no date, the same report is the same file. The last font comes with Typst.
#set document(title: report.title + ": " + report.subject, date: none)
#set text(10pt, ink, font: ("Liberation Sans", "Arial", "Helvetica", "Libertinus Serif"), ligatures: false, overhang: false)
#set page(
  paper: "a4",
  margin: (x: margin, top: 24mm, bottom: 22mm),
  header: context if here().page() > 1 {
    set text(8pt, muted)
    shortened(report.title + ": " + report.subject, full - 5mm)
  },
  footer: context {
    set text(8pt, muted)
    [Evenhand #h(1fr) Page #counter(page).display() of #counter(page).final().first()]
  },
)
#let serif = text.with(font: "Libertinus Serif", weight: "regular")
#show heading: it => block(
  sticky: true, width: 100%, above: 24pt, below: 11pt, inset: (top: 11pt), stroke: (top: 0.5pt + rule), serif(17pt, it.body),
)

// Sizes that a paper's pages share are in em, so that a full page can be set smaller.
#let callout(tone, body) = block(
  width: 100%, above: 1.6em, inset: 1.2em, fill: tone.lighten(94%), stroke: (left: 3.5pt + tone), body,
)

#let opening = {
  text(0.8em, accent, weight: "bold")[EVENHAND]
  block(above: 1em, below: 1.1em, serif(2.7em, wrapped(report.title)))
  text(muted, wrapped(report.subject))
  callout(if report.verdict == none { accent } else { tones.at(report.verdict.verdict) }, {
    if report.verdict != none { block(below: 1em, text(1.5em, styled(report.verdict, report.verdict.text))) }
    text(1.15em, wrapped(report.headline))
  })
}

#let aside(words) = block(above: 0.6em, text(0.8em, muted, wrapped(words)))

#let compact(part) = {
  let is-short(column) = column.cells.all(cell => cell.text.split("\n").all(line => line.len() <= 20))
  let shares = part.columns.enumerate().map(((at, column)) => {
    (if at == 0 { 1.6 } else { 1 }) * calc.pow(calc.clamp(calc.max(column.title.len(), ..column.cells.map(cell => cell.text.len())), 12, 90), 0.65)
  })
  let columns = part.columns.zip(shares).enumerate().map(((at, (column, share))) => {
    let room = calc.max(full * share / shares.sum() - gap, 33mm)
    let cell(each) = text(weight: if at == 0 { "bold" } else { "regular" }, wrapped(each.text, room: room))
    (table.cell(stroke: (bottom: 0.6pt + ink), text(muted, column.title)), ..column.cells.map(cell))
  })
  text(0.9em, table(
    columns: part.columns.zip(shares).map(((column, share)) => if is-short(column) { auto } else { share * 1fr }),
    inset: (y: 0.5em, left: 0pt, right: gap), stroke: (_, _) => (bottom: 0.4pt + rule),
    ..array.zip(..columns).flatten(),
  ))
  part.notes.map(aside).join()
}

#let paper-layouts = (
  Paragraph: layouts.Paragraph,
  Bullets: part => list(spacing: 0.85em, ..part.items.map(wrapped)),
  Grid: compact,
  Chart: part => context {
    image(bytes(part.svg), format: "svg", alt: part.caption, width: full * calc.min(1, text.size / 9.5pt))
    aside(part.caption)
  },
)

#let paper-section(part) = {
  block(above: 1.6em, below: 0.8em, serif(1.5em, part.title))
  for each in part.blocks { paper-layouts.at(each.kind)(each) }
}

// One page, whatever it has to hold: in smaller type, and in the end scaled down.
#let sheet(body) = layout(room => {
  let sized(size) = block(width: room.width, { set text(size); set par(spacing: 1em, leading: 0.58em); body })
  let height(size) = measure(sized(size)).height
  let size = range(20, 13, step: -1).map(half => half * 0.5pt).find(size => height(size) <= room.height)
  if size != none { sized(size) } else { scale(room.height / height(7pt) * 99%, reflow: true, sized(7pt)) }
})

#let pages = report.sections.map(part => part.page).filter(number => number != none).dedup()
#for number in pages {
  let parts = report.sections.filter(part => part.page == number).map(paper-section)
  // The last is what the paper asks for.
  if number == pages.last() { parts.last() = callout(accent, parts.last()) }
  page(
    margin: (x: margin, y: 18mm), header: none, footer: text(8pt, muted)[Evenhand #h(1fr) Page #number of #pages.len()],
    sheet(if number == pages.first() { opening } + parts.join()),
  )
}
#if pages == () {
  opening
  if report.summary.blocks != () { section(report.summary) }
} else if report.sections.any(part => part.page == none) { serif(27pt)[Appendices] }
#context if counter(page).final().first() > 4 {
  block(breakable: false, above: 24pt, outline())
  if here().page() == 1 { pagebreak(weak: true) }
}
#report.sections.filter(part => part.page == none).map(section).join()
