package tex

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// command reads the arguments of a command, named without its backslash.
func (p *parser) command(name string) []atom {
	if known, ok := symbols[name]; ok {
		return []atom{known}
	}
	if mark, ok := accents[name]; ok {
		return []atom{{output: p.accent(name, mark)}}
	}
	switch name {
	case "frac", "dfrac", "tfrac", "cfrac":
		return []atom{p.fraction(p.argument(), p.argument())}
	case "binom", "dbinom", "tbinom":
		return []atom{{output: concat(p.join(p.argument()), literal(", "), p.join(p.argument())).between("C(", ")")}}
	case "sqrt":
		return []atom{p.root()}
	case "begin":
		return p.environment()
	case `\`:
		p.option()
		return []atom{{output: literal(p.rows.row), class: gap}}
	case "left", "right":
		return p.fence(name)
	case "not":
		return p.negation()
	case "pmod":
		return []atom{{output: p.join(p.argument()).between(" (mod ", ")")}}
	case "tag":
		return []atom{{output: literal("\u2003(" + p.verbatim() + ")"), class: gap}}
	case "xrightarrow":
		return []atom{{output: p.join(p.argument()).between("—", "→"), class: relation}}
	case "overset", "stackrel", "underset":
		return p.stacked(name)
	case "label", "color", "textcolor", "hspace", "vspace", "phantom":
		p.verbatim()
		return nil
	case "displaystyle", "textstyle", "scriptstyle", "limits", "nolimits", "nonumber", "notag", "hline", "middle", "!", "rm", "bf",
		"big", "Big", "bigg", "Bigg", "bigl", "bigr", "Bigl", "Bigr", "biggl", "biggr", "Biggl", "Biggr":
		return nil
	}
	return p.font(name)
}

// font reads the commands that change how their argument looks, and finally any unknown one.
func (p *parser) font(name string) []atom {
	switch name {
	case "text", "textrm", "textnormal", "textit", "textbf", "textsf", "texttt", "mbox", "ce":
		return []atom{{output: p.prose(p.verbatim())}}
	case "operatorname":
		p.take("*")
		return []atom{{output: p.join(p.uprightAtoms()), class: function}}
	case "mathrm", "mathsf", "mathtt":
		return p.compound(p.uprightAtoms(), func(o output) output { return o })
	case "mathbf", "boldsymbol", "bm", "boxed":
		return p.compound(p.uprightAtoms(), func(o output) output { return o.tagged("b") })
	case "mathbb":
		text, _ := doubleStruck.spell(p.join(p.argument()).text)
		return []atom{{output: literal(text)}}
	case "mathcal", "mathscr", "mathfrak", "mathit", "mathop", "substack":
		return p.argument()
	case "underbrace", "overbrace":
		return []atom{{output: p.bracketed(p.argument(), isFactor)}}
	}
	unknown := `\` + name
	var arguments []output
	for strings.HasPrefix(p.rest, "{") {
		arguments = append(arguments, p.join(p.nested(p.verbatim())).between("{", "}"))
	}
	if len(arguments) == 0 {
		return []atom{{output: literal(unknown), class: function}}
	}
	return []atom{{output: concat(literal(unknown), concat(arguments...))}}
}

func (p *parser) uprightAtoms() []atom {
	defer func(was bool) { p.upright = was }(p.upright)
	p.upright = true
	return p.argument()
}

// compound styles an argument. A word becomes one atom; anything longer keeps its atoms, and so its brackets.
func (p *parser) compound(atoms []atom, style func(output) output) []atom {
	if joined := p.join(atoms); !strings.ContainsFunc(joined.text, func(r rune) bool { return !unicode.IsLetter(r) }) {
		return []atom{{output: style(joined)}}
	}
	for i := range atoms {
		atoms[i].output = style(atoms[i].output)
	}
	return p.scriptable(atoms)
}

var textEscapes = strings.NewReplacer(`\%`, "%", `\&`, "&", `\_`, "_", `\#`, "#", `\{`, "{", `\}`, "}", `\ `, " ", `\,`, " ", "~", " ", "\n", " ", "\x00", "$")

// prose reads the inside of \text, which may hold formulas again.
func (p *parser) prose(text string) output {
	var pieces []output
	for i, part := range strings.Split(strings.ReplaceAll(text, `\$`, "\x00"), "$") {
		if i%2 == 0 {
			pieces = append(pieces, literal(textEscapes.Replace(part)))
		} else {
			pieces = append(pieces, p.join(p.nested(strings.ReplaceAll(part, "\x00", `\$`))))
		}
	}
	return concat(pieces...)
}

// accent puts a combining mark on one letter, and spells the command out over more.
func (p *parser) accent(name, mark string) output {
	base := p.join(p.argument())
	if utf8.RuneCountInString(base.text) != 1 {
		return base.between(strings.TrimPrefix(name, "wide")+"(", ")")
	}
	// The mark goes inside any tags, next to its letter.
	end := len(strings.TrimSuffix(strings.TrimSuffix(base.html, "</b>"), "</i>"))
	return output{base.text + mark, base.html[:end] + mark + base.html[end:]}
}

func (p *parser) root() atom {
	sign := literal("√")
	switch degree := p.option(); degree {
	case "", "2":
	case "3":
		sign = literal("∛")
	default:
		sign = concat(scripted("^", p.join(p.nested(degree))), sign)
	}
	radicand := p.argument()
	if isFactor(radicand) {
		return atom{output: concat(sign, p.join(radicand)), class: quotient}
	}
	return atom{output: concat(sign, p.join(radicand).between("(", ")"))}
}

func (p *parser) fence(side string) []atom {
	fence := atom{}
	if !p.take(".") {
		fence.output = p.join(p.argument())
	}
	if fence.class = opening; side == "right" {
		fence.class = closing
	}
	return []atom{fence}
}

func (p *parser) negation() []atom {
	negated := p.join(p.argument()).text
	return []atom{{output: literal(norm.NFC.String(negated + "\u0338")), class: relation}}
}

func (p *parser) stacked(name string) []atom {
	mark := "^"
	if name == "underset" {
		mark = "_"
	}
	script, base := p.script(mark), p.argument()
	if len(base) == 0 {
		return []atom{{output: script}}
	}
	last := &base[len(base)-1]
	last.scripts = append(last.scripts, script)
	return base
}

// environment writes a matrix or cases on one line, and aligned equations one to a line.
func (p *parser) environment() []atom {
	defer func(was layout) { p.rows = was }(p.rows)
	name := strings.TrimSuffix(p.verbatim(), "*")
	if name == "array" || name == "alignat" {
		p.verbatim()
	}
	brackets, isGrid := grids[name]
	if p.rows = (layout{row: "\n"}); isGrid {
		p.rows = layout{cell: ", ", row: "; "}
	}
	if name == "cases" {
		p.rows.cell = "\u2003"
	}
	atoms := p.list()
	if p.take(`\end`) {
		p.verbatim()
	}
	for len(atoms) > 0 && atoms[len(atoms)-1].class == gap {
		atoms = atoms[:len(atoms)-1]
	}
	return []atom{{output: p.join(atoms).between(brackets[0], brackets[1])}}
}
