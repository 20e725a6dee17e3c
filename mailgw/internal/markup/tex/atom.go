package tex

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// An atom is a unit of a formula. Its class decides the space and brackets around it.
type atom struct {
	output
	class   class
	scripts []output
}

type class int

const (
	ordinary class = iota
	binary
	relation
	opening
	closing
	punctuation
	// function is a name such as sin; large is a sign such as ∑.
	function
	large
	// quotient is a fraction or a root, which a neighbouring factor would seem to join.
	quotient
	// gap is explicit space.
	gap
)

func (a atom) is(classes ...class) bool { return slices.Contains(classes, a.class) }

func (p *parser) join(atoms []atom) output {
	pieces := make([]output, 0, 2*len(atoms))
	previous := atom{class: gap}
	afterOperand := false
	for i, a := range atoms {
		if a.class == binary && !afterOperand {
			// A sign, as in -x.
			a.class = opening
		}
		if a.class == quotient && needsBrackets(atoms, i) {
			a.output = a.between("(", ")")
		}
		if i > 0 && p.spaced(previous, a) {
			pieces = append(pieces, literal(" "))
		}
		pieces = append(append(pieces, a.output), a.scripts...)
		if previous = a; a.class != gap || a.text != " " {
			afterOperand = a.is(ordinary, closing, quotient)
		}
	}
	return concat(pieces...)
}

// needsBrackets says whether the quotient at i could be misread beside its neighbours.
func needsBrackets(atoms []atom, i int) bool {
	if len(atoms[i].scripts) > 0 {
		return true
	}
	if i+1 < len(atoms) {
		if next := atoms[i+1]; next.is(ordinary, opening, function, large, quotient) && !strings.HasPrefix(next.text, " ") {
			return true
		}
	}
	if i == 0 || !strings.Contains(atoms[i].text, "/") {
		return false
	}
	last := atoms[i-1]
	return last.text == "÷" || last.is(ordinary, closing, quotient, function) && !strings.HasSuffix(last.text, " ")
}

func (p *parser) spaced(left, right atom) bool {
	switch {
	case strings.HasSuffix(left.text, " "), strings.HasSuffix(left.text, "\n"), strings.HasPrefix(right.text, " "),
		right.is(gap, closing, punctuation), left.is(opening):
		return false
	case left.is(large), left.is(function) && (len(left.scripts) > 0 || !right.is(opening)):
		return true
	case right.is(function, large) && left.is(ordinary, closing, quotient):
		return true
	case left.is(ordinary, closing) && right.is(ordinary) && len(left.scripts) > 0:
		// In plain text, x_b y must not become x_by.
		return strings.ContainsAny(left.scripts[len(left.scripts)-1].text, "_^")
	}
	return !p.tight && (left.is(binary, relation, punctuation) || right.is(binary, relation))
}

// outside lists the atoms that are in no brackets. A pair of brackets counts as its opening one.
func outside(atoms []atom) []atom {
	var outer []atom
	depth := 0
	for _, a := range atoms {
		if depth == 0 {
			outer = append(outer, a)
		}
		switch a.class {
		case opening:
			depth++
		case closing:
			depth = max(depth-1, 0)
		}
	}
	return outer
}

// isProduct says whether atoms hold together before a slash.
func isProduct(atoms []atom) bool {
	return !slices.ContainsFunc(outside(atoms), func(a atom) bool {
		return a.is(binary, relation, punctuation, large, function) || strings.Contains(a.text, "/")
	})
}

// isFactor says whether atoms hold together after a slash or a root sign.
func isFactor(atoms []atom) bool {
	outer := outside(atoms)
	differential := len(outer) == 2 && (outer[0].text == "d" || outer[0].text == "∂")
	factorial := len(outer) == 2 && outer[1].text == "!"
	return (len(outer) <= 1 || differential || factorial) && isProduct(atoms)
}

func (p *parser) bracketed(atoms []atom, holdsTogether func([]atom) bool) output {
	if holdsTogether(atoms) {
		return p.join(atoms)
	}
	return p.join(atoms).between("(", ")")
}

func (p *parser) fraction(numerator, denominator []atom) atom {
	return atom{output: concat(p.bracketed(numerator, isProduct), literal("/"), p.bracketed(denominator, isFactor)), class: quotient}
}

// script reads what follows ^ or _.
func (p *parser) script(mark string) output {
	defer func(was bool) { p.tight = was }(p.tight)
	p.tight = true
	return scripted(mark, p.join(p.argument()))
}

func scripted(mark string, content output) output {
	tag, alphabet := "sup", superscripts
	if mark == "_" {
		tag, alphabet = "sub", subscripts
	} else if content.text == "∘" {
		return literal("°")
	} else if strings.Trim(content.text, "′") == "" {
		return content
	}
	text, complete := alphabet.spell(content.text)
	switch {
	case complete:
	case utf8.RuneCountInString(content.text) == 1:
		text = mark + content.text
	default:
		text = mark + "(" + content.text + ")"
	}
	return output{text, content.tagged(tag).html}
}
