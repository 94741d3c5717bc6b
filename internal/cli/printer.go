package cli

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"golang.org/x/term"
)

// printer writes lines for people. Whatever its arguments hold stays text on one line.
type printer struct {
	mu       sync.Mutex
	w        io.Writer
	terminal bool
	colour   bool
	// redact takes a secret value out of what is printed.
	redact func(string) string
	// transient is true while the last line is one that the next replaces.
	transient bool
}

func newPrinter(w io.Writer) *printer {
	terminal := isTerminal(w) && os.Getenv("TERM") != "dumb"
	colour := terminal && os.Getenv("NO_COLOR") == ""
	return &printer{w: w, terminal: terminal, colour: colour, redact: func(text string) string { return text }}
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// linef prints one line. Text from the cluster goes in args, never in format.
func (p *printer) linef(format string, args ...any) {
	p.write(p.sprintf(format, args...)+"\n", false)
}

// redraw shows, on a terminal, a line that whatever is printed next replaces. With no text it only clears that line.
// Where the line is too long, the text is cut and the tail stays.
func (p *printer) redraw(text, tail string) {
	runes := []rune(inert(text))
	if width := p.width(); width > 0 {
		runes = runes[:min(len(runes), max(width-1-len(tail), 0))] // A line that wraps cannot be replaced.
		tail = tail[:min(len(tail), width-1)]
	}
	p.write(string(runes)+tail, text != "")
}

// width is that of the terminal, or 0.
func (p *printer) width() (width int) {
	if file, ok := p.w.(*os.File); ok {
		width, _, _ = term.GetSize(int(file.Fd()))
	}
	return max(width, 0)
}

func (p *printer) write(text string, transient bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.transient {
		text = "\r\x1b[K" + text
	}
	p.transient = transient
	_, _ = io.WriteString(p.w, text)
}

func (p *printer) sprintf(format string, args ...any) string {
	safe := make([]any, len(args))
	for i, arg := range args {
		s, ok := arg.(styled)
		if !ok {
			s.value = arg
		}
		if !p.colour {
			s.code = ""
		}
		s.redact = p.redact
		safe[i] = s
	}
	return fmt.Sprintf(format, safe...)
}

// styled is an argument of linef that has a colour where colours are shown. Widths such as %-10s count only its text.
type styled struct {
	code  string
	value any
	// redact is set by the printer.
	redact func(string) string
}

func bold(value any) styled   { return styled{code: "1", value: value} }
func faint(value any) styled  { return styled{code: "2", value: value} }
func red(value any) styled    { return styled{code: "31", value: value} }
func green(value any) styled  { return styled{code: "32", value: value} }
func yellow(value any) styled { return styled{code: "33", value: value} }

// Format implements fmt.Formatter.
func (s styled) Format(state fmt.State, verb rune) {
	text := inert(s.redact(fmt.Sprintf(fmt.FormatString(state, verb), s.value)))
	if s.code != "" {
		text = "\x1b[" + s.code + "m" + text + "\x1b[0m"
	}
	_, _ = io.WriteString(state, text)
}

// isActive reports whether a terminal or a YAML parser would act on a character rather than show it.
func isActive(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control) || r == 0xfeff || r == 0xfffe || r == 0xffff
}

// inert spells out line breaks and other control characters, as in \n and \x1b.
func inert(text string) string {
	var out strings.Builder
	for _, r := range text {
		if isActive(r) {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// inertLines is inert for text that is laid out already, and does not come from the cluster.
func inertLines(text string) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	for i, line := range lines {
		lines[i] = inert(strings.ReplaceAll(line, "\t", "  "))
	}
	return strings.Join(lines, "\n")
}
