package config

import (
	"encoding"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/BurntSushi/toml"
)

func parseTOML(text string) (map[string]any, error) {
	var table map[string]any
	_, err := toml.Decode(text, &table)
	var syntax toml.ParseError
	if !errors.As(err, &syntax) {
		return table, err
	}
	cure := `write each line as key = "text", key = 12 or key = ["a", "b"]`
	if lines, n := strings.Split(text, "\n"), syntax.Position.Line; n >= 1 && n <= len(lines) {
		switch {
		case strings.Contains(syntax.Message, "already"):
			cure = "keep only one"
		case strings.ContainsAny(lines[n-1], "“”‘’„"):
			cure = `replace the curly quotes with straight ones (")`
		case strings.Contains(lines[n-1], `\`):
			cure = "put text with backslashes in 'single quotes'"
		}
	}
	return nil, fmt.Errorf("line %d: %s: %s", syntax.Position.Line, strings.TrimSuffix(syntax.Message, "."), cure)
}

// A key is one name that a section takes.
type key struct {
	name  string
	index []int
	typ   reflect.Type
	tag   reflect.StructTag
}

// keysOf lists a section's keys. A Secret is one key for each of its sources.
func keysOf(section reflect.Type) []key {
	var keys []key
	for _, field := range reflect.VisibleFields(section) {
		name, tagged := field.Tag.Lookup("toml")
		switch {
		case !tagged:
		case field.Type == reflect.TypeFor[Secret]():
			for _, source := range keysOf(field.Type) {
				source.name, source.index = name+"_"+source.name, slices.Concat(field.Index, source.index)
				keys = append(keys, source)
			}
		default:
			keys = append(keys, key{name, field.Index, field.Type, field.Tag})
		}
	}
	return keys
}

// section returns the struct behind a key that is a section, and nil for any other.
func (k key) section() reflect.Type {
	typ := k.typ
	if typ.Kind() == reflect.Pointer {
		typ = typ.Elem()
	}
	if typ.Kind() != reflect.Struct || reflect.PointerTo(typ).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()) {
		return nil
	}
	return typ
}

func qualified(section, name string) string {
	return strings.TrimPrefix(section+"."+name, ".")
}

// decoder fills the structs from parsed TOML. The library's own decoding cannot say how to mend a mistake.
type decoder struct {
	dir string
}

func (d decoder) section(section reflect.Value, name string, table map[string]any) error {
	keys := keysOf(section.Type())
	given, problems := map[string]any{}, []error(nil)
	for _, spelt := range slices.Sorted(maps.Keys(table)) {
		folded := strings.ToLower(spelt)
		if _, twice := given[folded]; twice {
			problems = append(problems, fmt.Errorf("%s is given twice, in different letter case: keep only one", qualified(name, folded)))
		} else if !slices.ContainsFunc(keys, func(k key) bool { return k.name == folded }) {
			problems = append(problems, unknownKey(name, spelt, keys, table[spelt]))
		}
		given[folded] = table[spelt]
	}
	for _, k := range keys {
		problems = append(problems, d.key(section.FieldByIndex(k.index), qualified(name, k.name), k, given[k.name]))
	}
	problems = append(problems, d.finishSecrets(section, name))
	if err := errors.Join(problems...); err != nil {
		return err
	}
	if finisher, ok := section.Addr().Interface().(interface{ finish(name string) error }); ok {
		return finisher.finish(name)
	}
	return nil
}

// key sets one field from its value, which is nil if the file lacks it.
func (d decoder) key(field reflect.Value, name string, k key, value any) error {
	if section := k.section(); section != nil {
		table, isTable := value.(map[string]any)
		if value != nil && !isTable {
			return fmt.Errorf("%s is a section: write [%[1]s] on a line of its own, with its keys (%s) below", name, keyNames(keysOf(section)))
		}
		if field.Kind() == reflect.Pointer {
			if value == nil {
				return nil
			}
			field.Set(reflect.New(section))
		}
		return d.section(reflect.Indirect(field), name, table)
	}
	if value == nil {
		fallback, ok := k.tag.Lookup("default")
		if !ok {
			return nil
		}
		value = fallback
	}
	if err := d.value(field, k.tag, value); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func (d decoder) value(field reflect.Value, tag reflect.StructTag, value any) error {
	if field.Kind() == reflect.Slice {
		return d.list(field, tag, value)
	}
	if field.Kind() == reflect.Pointer {
		field.Set(reflect.New(field.Type().Elem()))
		field = field.Elem()
	}
	// Going through text accepts 12 and "12", or true and "True", alike.
	switch value := value.(type) {
	case string, bool, int64, float64:
		return d.scalar(field, tag, fmt.Sprint(value))
	case time.Time:
		return errors.New(`put the value in "quotes"`)
	}
	return errors.New("it takes a single value, not a list or a section")
}

func (d decoder) list(field reflect.Value, tag reflect.StructTag, value any) error {
	items, isList := value.([]any)
	if !isList {
		items = []any{value}
	}
	field.Set(reflect.MakeSlice(field.Type(), len(items), len(items)))
	for i, item := range items {
		if text, isText := item.(string); isText && strings.TrimSpace(text) == "" {
			return errors.New("an entry is empty: fill it in or remove it")
		}
		if err := d.value(field.Index(i), tag, item); err != nil {
			return err
		}
	}
	return nil
}

func (d decoder) scalar(field reflect.Value, tag reflect.StructTag, text string) error {
	text = strings.TrimSpace(text)
	switch target := field.Addr().Interface().(type) {
	case encoding.TextUnmarshaler:
		return target.UnmarshalText([]byte(text))
	case *time.Duration:
		return parseDuration(target, text)
	case *bool:
		*target = strings.EqualFold(text, "true")
		if !*target && !strings.EqualFold(text, "false") {
			return fmt.Errorf("write true or false, not %q", text)
		}
		return nil
	}
	if field.Kind() != reflect.String {
		return setNumber(field, tag, text)
	}
	text, err := d.text(tag, text)
	field.SetString(text)
	return err
}

func (d decoder) text(tag reflect.StructTag, text string) (string, error) {
	if _, isPath := tag.Lookup("path"); isPath && text != "" {
		return absolute(text, d.dir)
	}
	enum, isEnum := tag.Lookup("enum")
	if !isEnum {
		return text, nil
	}
	if values := strings.Split(enum, ","); !slices.Contains(values, strings.ToLower(text)) {
		return "", fmt.Errorf("%q is not known: write one of %s", text, strings.Join(values, ", "))
	}
	return strings.ToLower(text), nil
}

func setNumber(field reflect.Value, tag reflect.StructTag, text string) error {
	number, err := strconv.ParseFloat(text, 64)
	if err != nil || !(math.Abs(number) < 1<<53) {
		return fmt.Errorf("write a number, not %q", text)
	}
	if least, err := strconv.ParseFloat(tag.Get("min"), 64); err == nil && number < least {
		return fmt.Errorf("%s is too small: write %s or more", text, tag.Get("min"))
	}
	if most, err := strconv.ParseFloat(tag.Get("max"), 64); err == nil && number > most {
		return fmt.Errorf("%s is too large: write %s or less", text, tag.Get("max"))
	}
	if !field.CanFloat() && number != math.Trunc(number) {
		return fmt.Errorf("write a whole number, not %s", text)
	}
	field.Set(reflect.ValueOf(number).Convert(field.Type()))
	return nil
}

// parseDuration also takes days, as in "90d".
func parseDuration(target *time.Duration, text string) error {
	spelt, scale := strings.ToLower(strings.ReplaceAll(text, " ", "")), time.Duration(1)
	if days, inDays := strings.CutSuffix(spelt, "d"); inDays {
		spelt, scale = days+"h", 24
	}
	duration, err := time.ParseDuration(spelt)
	if err != nil || duration < 0 || duration > math.MaxInt64/scale {
		return fmt.Errorf(`%q is not a length of time: write it with a unit, like "30s", "5m", "2h" or "90d"`, text)
	}
	*target = duration * scale
	return nil
}
