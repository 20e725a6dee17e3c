package tex

import (
	"slices"
	"strings"
)

// table reads lists of name=text, or of names that stand for themselves.
func table(lists map[class]string, spaces map[string]string) map[string]atom {
	atoms := map[string]atom{}
	for class, list := range lists {
		for entry := range strings.FieldsSeq(list) {
			name, text, found := strings.Cut(entry, "=")
			if !found || name == "" {
				name, text = entry, entry
			}
			atoms[name] = atom{output: literal(text), class: class}
		}
	}
	for name, space := range spaces {
		atoms[name] = atom{output: literal(space), class: gap}
	}
	return atoms
}

var characters = table(map[class]string{
	ordinary:    "'=′",
	binary:      "+ -=− *=∗ − × ÷ ± ·",
	relation:    "= < > : ≤ ≥ ≠ ≈ →",
	opening:     "( [",
	closing:     ") ]",
	punctuation: ", ;",
}, map[string]string{"~": " "})

var symbols = table(map[class]string{
	ordinary: `alpha=α beta=β gamma=γ delta=δ epsilon=ε varepsilon=ε zeta=ζ eta=η theta=θ vartheta=ϑ iota=ι kappa=κ
		lambda=λ mu=μ nu=ν xi=ξ pi=π varpi=ϖ rho=ρ varrho=ϱ sigma=σ varsigma=ς tau=τ upsilon=υ phi=ϕ varphi=φ chi=χ
		psi=ψ omega=ω Gamma=Γ Delta=Δ Theta=Θ Lambda=Λ Xi=Ξ Pi=Π Sigma=Σ Upsilon=Υ Phi=Φ Psi=Ψ Omega=Ω
		infty=∞ partial=∂ nabla=∇ hbar=ℏ ell=ℓ aleph=ℵ Re=ℜ Im=ℑ emptyset=∅ varnothing=∅ forall=∀ exists=∃ nexists=∄
		neg=¬ lnot=¬ angle=∠ triangle=△ square=□ Box=□ blacksquare=■ top=⊤ bot=⊥ prime=′ dagger=† degree=° checkmark=✓
		dots=… ldots=… cdots=⋯ vdots=⋮ ddots=⋱ vert=| Vert=‖ |=‖ backslash=\ % $ & # _`,
	binary: `times=× cdot=· div=÷ pm=± mp=∓ ast=∗ star=⋆ circ=∘ bullet=• oplus=⊕ ominus=⊖ otimes=⊗ odot=⊙
		cup=∪ cap=∩ setminus=∖ wedge=∧ land=∧ vee=∨ lor=∨ bmod=mod mod`,
	relation: `le=≤ leq=≤ leqslant=≤ ge=≥ geq=≥ geqslant=≥ lt=< gt=> ne=≠ neq=≠ ll=≪ gg=≫ approx=≈ sim=∼ simeq=≃ cong=≅
		equiv=≡ propto=∝ lesssim=≲ gtrsim=≳ prec=≺ succ=≻ preceq=⪯ succeq=⪰ triangleq=≜ coloneqq=≔
		in=∈ notin=∉ ni=∋ subset=⊂ subseteq=⊆ subsetneq=⊊ supset=⊃ supseteq=⊇ mid=| nmid=∤ parallel=∥ perp=⊥
		vdash=⊢ models=⊨ therefore=∴ because=∵ to=→ rightarrow=→ longrightarrow=⟶ gets=← leftarrow=← leftrightarrow=↔
		mapsto=↦ hookrightarrow=↪ uparrow=↑ downarrow=↓ rightleftharpoons=⇌ Rightarrow=⇒ implies=⇒ Longrightarrow=⇒
		Leftarrow=⇐ impliedby=⇐ Leftrightarrow=⇔ Longleftrightarrow=⇔ iff=⇔`,
	opening:     `{ lbrace={ langle=⟨ lfloor=⌊ lceil=⌈ lvert=| lVert=‖`,
	closing:     `} rbrace=} rangle=⟩ rfloor=⌋ rceil=⌉ rvert=| rVert=‖`,
	punctuation: `colon=:`,
	function: `sin cos tan cot sec csc arcsin arccos arctan sinh cosh tanh coth exp log ln lg det dim ker deg gcd hom arg
		min max sup inf lim limsup liminf Pr`,
	large: `sum=∑ prod=∏ coprod=∐ int=∫ iint=∬ iiint=∭ oint=∮ bigcup=⋃ bigcap=⋂ bigoplus=⨁ bigotimes=⨂ bigwedge=⋀ bigvee=⋁`,
}, map[string]string{",": " ", ":": " ", ";": " ", " ": " ", "\n": " ", "quad": "\u2003", "qquad": "\u2003\u2003"})

// accents holds combining marks.
var accents = map[string]string{
	"hat": "\u0302", "widehat": "\u0302", "tilde": "\u0303", "widetilde": "\u0303", "bar": "\u0304", "overline": "\u0305",
	"dot": "\u0307", "ddot": "\u0308", "check": "\u030c", "underline": "\u0332", "vec": "\u20d7", "overrightarrow": "\u20d7",
}

// grids holds the brackets of the environments that are written on one line.
var grids = map[string][2]string{
	"matrix": {}, "smallmatrix": {}, "array": {}, "pmatrix": {"(", ")"}, "bmatrix": {"[", "]"}, "Bmatrix": {"{", "}"},
	"vmatrix": {"|", "|"}, "Vmatrix": {"‖", "‖"}, "cases": {"{ ", " }"},
}

// An alphabet pairs each plain character with its styled form. Forms that common fonts lack are left out.
type alphabet struct{ plain, styled string }

var (
	superscripts = alphabet{"0123456789+−=()abcdehijkmnptxyT", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁼⁽⁾ᵃᵇᶜᵈᵉʰⁱʲᵏᵐⁿᵖᵗˣʸᵀ"}
	subscripts   = alphabet{"0123456789+−=()ijkmnt", "₀₁₂₃₄₅₆₇₈₉₊₋₌₍₎ᵢⱼₖₘₙₜ"}
	doubleStruck = alphabet{"CEFHNPQRZ1", "ℂ𝔼𝔽ℍℕℙℚℝℤ𝟙"}
)

// spell styles what it can, and says whether that was everything.
func (a alphabet) spell(text string) (styled string, complete bool) {
	plain, forms := []rune(a.plain), []rune(a.styled)
	complete = true
	styled = strings.Map(func(r rune) rune {
		if i := slices.Index(plain, r); i >= 0 {
			return forms[i]
		}
		complete = false
		return r
	}, text)
	return styled, complete
}
