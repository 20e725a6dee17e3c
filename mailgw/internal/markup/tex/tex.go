// Package tex writes LaTeX formulas as a line of Unicode, which every mail client can show; few show MathML,
// and none runs a script. Brackets are added wherever losing the second dimension would change the meaning.
package tex

import (
	"html"
	"strings"
	"unicode"
	"unicode/utf8"
)

const maxDepth = 32

// Render returns a formula as plain text, and as HTML with only the tags i, b, sub, sup and br.
// A command that it does not know stays as written.
func Render(latex string) (text, html string) {
	p := &parser{rest: latex, rows: layout{row: "\n"}}
	var atoms []atom
	// A closing brace too many is passed over.
	for atoms = p.list(); p.rest != ""; atoms = append(atoms, p.list()...) {
		p.token()
	}
	out := p.join(atoms)
	return strings.Trim(out.text, " \n"), strings.TrimSuffix(strings.TrimSpace(out.html), "<br>")
}

// output is a piece of formula in both forms.
type output struct{ text, html string }

func literal(text string) output {
	return output{text, strings.ReplaceAll(html.EscapeString(text), "\n", "<br>")}
}

func concat(pieces ...output) output {
	var text, html strings.Builder
	for _, piece := range pieces {
		text.WriteString(piece.text)
		html.WriteString(piece.html)
	}
	return output{text.String(), html.String()}
}

func (o output) between(open, closing string) output {
	return concat(literal(open), o, literal(closing))
}

func (o output) tagged(tag string) output {
	return output{o.text, "<" + tag + ">" + o.html + "</" + tag + ">"}
}

// layout says what & and \\ stand for.
type layout struct{ cell, row string }

type parser struct {
	rest  string
	depth int
	rows  layout
	// tight is set inside a script, where operators get no spaces.
	tight bool
	// upright is set where letters are not variables.
	upright bool
}

// peek returns the next command or character, without the white space before it.
func (p *parser) peek() string {
	p.rest = strings.TrimLeftFunc(p.rest, unicode.IsSpace)
	_, size := utf8.DecodeRuneInString(p.rest)
	if size == 0 || p.rest[0] != '\\' {
		return p.rest[:size]
	}
	if name := prefix(p.rest[1:], isASCIILetter); name != "" {
		return p.rest[:1+len(name)]
	}
	_, size = utf8.DecodeRuneInString(p.rest[1:])
	return p.rest[:1+size]
}

func (p *parser) token() string {
	token := p.peek()
	p.rest = p.rest[len(token):]
	return token
}

func (p *parser) take(token string) bool {
	return p.peek() == token && p.token() == token
}

func prefix(text string, in func(rune) bool) string {
	return text[:len(text)-len(strings.TrimLeftFunc(text, in))]
}

func isASCIILetter(r rune) bool { return r < utf8.RuneSelf && unicode.IsLetter(r) }

// list reads up to the end of the enclosing group or environment.
func (p *parser) list() []atom {
	var atoms []atom
	for {
		switch token := p.peek(); token {
		case "", "}", `\end`:
			return atoms
		case "^", "_":
			if len(atoms) == 0 {
				atoms = append(atoms, atom{})
			}
			last := &atoms[len(atoms)-1]
			last.scripts = append(last.scripts, p.script(p.token()))
		case `\over`:
			p.token()
			return []atom{p.fraction(atoms, p.deeper(p.list))}
		default:
			if number := leadingNumber(p.rest); number != "" {
				p.rest = p.rest[len(number):]
				atoms = append(atoms, atom{output: literal(strings.ReplaceAll(number, "{,}", ","))})
			} else {
				atoms = append(atoms, p.deeper(p.item)...)
			}
		}
	}
}

// leadingNumber takes digits with the separators between them.
func leadingNumber(text string) string {
	end := len(prefix(text, unicode.IsDigit))
	for more := end > 0; more; {
		more = false
		for _, separator := range []string{".", ",", "{,}"} {
			if rest, found := strings.CutPrefix(text[end:], separator); found {
				if digits := prefix(rest, unicode.IsDigit); digits != "" && (separator != "," || len(digits) == 3) {
					end, more = end+len(separator)+len(digits), true
				}
			}
		}
	}
	return text[:end]
}

// deeper gives up at maxDepth, and leaves the rest of the formula as written.
func (p *parser) deeper(read func() []atom) []atom {
	if p.depth >= maxDepth {
		rest := p.rest
		p.rest = ""
		return []atom{{output: literal(rest)}}
	}
	p.depth++
	defer func() { p.depth-- }()
	return read()
}

// argument reads a group or a single token.
func (p *parser) argument() []atom {
	if token := p.peek(); token == "" || token == "}" {
		return nil
	}
	if p.take("{") {
		return p.deeper(p.group)
	}
	return p.deeper(p.item)
}

func (p *parser) group() []atom {
	atoms := p.list()
	p.take("}")
	return atoms
}

// item reads a group, a command with its arguments, or a character.
func (p *parser) item() []atom {
	token := p.token()
	switch {
	case token == "{":
		return p.scriptable(p.group())
	case token == "&" && p.rows.cell == "":
		return nil
	case token == "&":
		return []atom{{output: literal(p.rows.cell), class: gap}}
	case len(token) > 1 && token[0] == '\\':
		return p.command(token[1:])
	}
	return []atom{p.character(token)}
}

// scriptable brackets a group of several terms if a script follows, as in {a+b}^2.
func (p *parser) scriptable(atoms []atom) []atom {
	if next := p.peek(); next == "^" || next == "_" {
		return []atom{{output: p.bracketed(atoms, isProduct)}}
	}
	return atoms
}

func (p *parser) character(token string) atom {
	if known, ok := characters[token]; ok {
		return known
	}
	if first, _ := utf8.DecodeRuneInString(token); isASCIILetter(first) && !p.upright {
		return atom{output: literal(token).tagged("i")}
	}
	return atom{output: literal(token)}
}

// verbatim reads a group, or else a token, without interpreting it.
func (p *parser) verbatim() string {
	if !p.take("{") {
		return p.token()
	}
	for i, depth := 0, 1; i < len(p.rest); i++ {
		switch p.rest[i] {
		case '\\':
			i++
		case '{':
			depth++
		case '}':
			if depth--; depth == 0 {
				group := p.rest[:i]
				p.rest = p.rest[i+1:]
				return group
			}
		}
	}
	group := p.rest
	p.rest = ""
	return group
}

// option reads a short argument in square brackets, if one follows at once.
func (p *parser) option() string {
	const maxBytes = 32
	end := strings.IndexByte(p.rest[:min(len(p.rest), maxBytes)], ']')
	if end < 0 || p.rest[0] != '[' {
		return ""
	}
	option := p.rest[1:end]
	p.rest = p.rest[end+1:]
	return option
}

// nested renders LaTeX that was read verbatim.
func (p *parser) nested(latex string) []atom {
	inner := *p
	inner.rest = latex
	return inner.deeper(inner.list)
}
