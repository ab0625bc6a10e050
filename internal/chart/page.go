package chart

import (
	_ "embed"
	"html/template"
	"io"
)

// PageStart is the beginning of every page that WriteHTML writes.
const PageStart = "<!DOCTYPE html>\n<html lang=\"en\" data-generator=\"archiver\">"

//go:embed page.html.tmpl
var pageTemplate string

// Page is a report. Every string in it is shown as text.
type Page struct {
	Title, Subtitle string
	Figures         []Figure
	Sections        []Section
	Notes           []string
}

// Figure is one headline number.
type Figure struct{ Label, Value string }

// Section is a heading with a plot, a table or both.
type Section struct {
	Heading string
	Plot    *Plot
	Table   *Table
}

// Table has a name in its first column, and numbers in the others.
type Table struct {
	Columns []string
	Rows    []Row
}

// Row is one row of a Table.
type Row struct {
	Cells []string
	// Percent, if above 0, draws a bar of that length under the first cell.
	Percent float64
}

// WriteHTML writes the page as one file, with no script and no reference to another resource.
func (p Page) WriteHTML(w io.Writer) error {
	parsed, err := template.New("page").Parse(pageTemplate)
	if err != nil {
		return err
	}
	return parsed.Execute(w, p)
}
