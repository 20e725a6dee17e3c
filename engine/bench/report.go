package bench

import (
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"nightmail/internal/bytesize"
)

// Report is the result of a run.
type Report struct {
	Device      string   `json:"device"`
	MemoryBytes int64    `json:"memory_bytes"`
	CardBytes   int64    `json:"card_bytes,omitempty"`
	Limits      Limits   `json:"limits"`
	Drives      []Drive  `json:"drives"`
	Model       string   `json:"model"`
	Cases       []Case   `json:"cases"`
	Forecast    Forecast `json:"forecast"`
}

// Limits are what the machine can do at best.
type Limits struct {
	MemoryBytesPerSecond float64 `json:"memory_bytes_per_second"`
	FLOPs                float64 `json:"fma_flops"`
	DriveBytesPerSecond  float64 `json:"drive_bytes_per_second"`
	// LinkBytesPerSecond is from host memory to a card, whose own memory is the one measured above.
	LinkBytesPerSecond float64 `json:"link_bytes_per_second,omitempty"`
}

// Drive is one drive's rate of direct reads the size of an expert.
type Drive struct {
	Dir            string  `json:"dir"`
	BytesPerSecond float64 `json:"bytes_per_second"`

	measurements int
}

// Case is one measurement of the engine, with the limits measured just before it.
type Case struct {
	Name        string   `json:"name"`
	Title       string   `json:"title"`
	Skipped     string   `json:"skipped,omitempty"`
	MemoryBytes int64    `json:"memory_bytes,omitempty"`
	Plan        string   `json:"plan,omitempty"`
	Limits      Limits   `json:"limits,omitzero"`
	Figures     []Figure `json:"figures,omitempty"`
}

// Figure is a measured value beside what it is compared with. AtLeast and AtMost are targets for the ratio on
// the standard slice; zero means none.
type Figure struct {
	Value   float64 `json:"value"`
	Unit    string  `json:"unit"`
	Limit   float64 `json:"limit"`
	Against string  `json:"against"`
	Ratio   float64 `json:"ratio"`
	AtLeast float64 `json:"at_least,omitempty"`
	AtMost  float64 `json:"at_most,omitempty"`
}

func figure(value float64, unit string, limit float64, against string) Figure {
	return Figure{Value: value, Unit: unit, Limit: limit, Against: against, Ratio: value / limit}
}

func (f Figure) atLeast(ratio float64) Figure {
	f.AtLeast = ratio
	return f
}

func (f Figure) atMost(ratio float64) Figure {
	f.AtMost = ratio
	return f
}

func (f Figure) verdict() string {
	var targets []string
	if f.AtLeast > 0 {
		targets = append(targets, fmt.Sprintf("at least %.3g", f.AtLeast))
	}
	if f.AtMost > 0 {
		targets = append(targets, fmt.Sprintf("at most %.3g", f.AtMost))
	}
	switch {
	case targets == nil:
		return ""
	case f.Ratio < f.AtLeast || (f.AtMost > 0 && f.Ratio > f.AtMost):
		return strings.Join(targets, ", ") + ": missed"
	}
	return strings.Join(targets, ", ") + ": met"
}

// Forecast is a prediction for the full model, not a measurement.
type Forecast struct {
	QuestionTokens int     `json:"question_tokens"`
	AnswerTokens   int     `json:"answer_tokens"`
	Here           Outlook `json:"here"`
	OneMoreDrive   Outlook `json:"one_more_drive"`
	TwiceMemory    Outlook `json:"twice_the_memory"`
	WholeTrunk     Outlook `json:"whole_trunk_in_memory"`
}

// Outlook is the forecast for one budget and set of drives. The bounds name the resource that sets the pace.
type Outlook struct {
	MemoryBytes         int64   `json:"memory_bytes"`
	DriveBytesPerSecond float64 `json:"drive_bytes_per_second"`
	Impossible          string  `json:"impossible,omitempty"`
	Plan                string  `json:"plan,omitempty"`
	TokenSeconds        float64 `json:"token_seconds,omitempty"`
	TokenBound          string  `json:"token_bound,omitempty"`
	QuestionSeconds     float64 `json:"question_seconds,omitempty"`
	QuestionBound       string  `json:"question_bound,omitempty"`
	AnswersANight       float64 `json:"answers_a_night,omitempty"`
}

// String lays the report out for a terminal.
func (r *Report) String() string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "Limits of %s, with %v of memory\n", r.Device, bytesize.Size(r.MemoryBytes))
	fmt.Fprintf(w, "  memory\t%.1f GB/s\n  float32 FMA\t%.0f GFLOP/s\n", r.Limits.MemoryBytesPerSecond/1e9, r.Limits.FLOPs/1e9)
	if r.CardBytes > 0 {
		fmt.Fprintf(w, "  room on the card\t%v\n  link to the card\t%.1f GB/s\n", bytesize.Size(r.CardBytes), r.Limits.LinkBytesPerSecond/1e9)
	}
	for _, drive := range r.Drives {
		fmt.Fprintf(w, "  drive %s\t%.2f GB/s\n", drive.Dir, drive.BytesPerSecond/1e9)
	}

	fmt.Fprintf(w, "\nMeasured on %s\n  Case\tMemory\tResult\tCompared with\tRatio\tTarget\n", r.Model)
	var skips []string
	for _, c := range r.Cases {
		if c.Skipped != "" {
			skips = append(skips, fmt.Sprintf("  Skipped %q: %s\n", c.Title, c.Skipped))
		}
		for _, f := range c.Figures {
			fmt.Fprintf(w, "  %s\t%v\t%s %s\t%s, %s\t%.2f\t%s\n",
				c.Title, bytesize.Size(c.MemoryBytes), digits(f.Value), f.Unit, digits(f.Limit), f.Against, f.Ratio, f.verdict())
		}
	}
	fmt.Fprint(w, strings.Join(skips, ""))

	f := r.Forecast
	fmt.Fprintf(w, "\nFORECAST for the full Kimi K3, not a measurement. An answer is %d tokens of question and %d of thought and reply.\n",
		f.QuestionTokens, f.AnswerTokens)
	fmt.Fprintf(w, "  With\tMemory\tDrives\tA token\tThe question\tAnswers in %.0f hours\n", night.Hours())
	fmt.Fprint(w, f.Here.row("this machine"), f.OneMoreDrive.row("one more drive"), f.TwiceMemory.row("twice the memory"))
	if f.WholeTrunk.MemoryBytes > f.Here.MemoryBytes {
		fmt.Fprint(w, f.WholeTrunk.row("the whole trunk in memory"))
	}
	w.Flush()
	return text.String()
}

// digits gives four significant digits, or a whole number without an exponent.
func digits(value float64) string {
	if value >= 1000 {
		return fmt.Sprintf("%.0f", value)
	}
	return fmt.Sprintf("%.4g", value)
}

func (o Outlook) row(name string) string {
	row := fmt.Sprintf("  %s\t%v\t%.1f GB/s\t", name, bytesize.Size(o.MemoryBytes), o.DriveBytesPerSecond/1e9)
	if o.Impossible != "" {
		return row + "too little memory\t\t\n"
	}
	return row + fmt.Sprintf("%.3g s, bound by %s\t%v, bound by %s\t%.1f\n", o.TokenSeconds, o.TokenBound,
		time.Duration(o.QuestionSeconds)*time.Second, o.QuestionBound, o.AnswersANight)
}
