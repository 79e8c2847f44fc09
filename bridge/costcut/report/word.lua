-- A pandoc filter that adapts the HTML report to Word. Returning {} removes an element.

-- In characters.
local MAX_HEADER_WIDTH = 10
local MAX_BODY_WIDTH = 28
local CELL_PADDING = 3

local function join_blocks(container)
  return pandoc.Para(pandoc.utils.blocks_to_inlines(container.content, { pandoc.Str(" · ") }))
end

-- Remove the charts that only CSS can draw, and put each outcome class's counts on one line.
local function convert_container(element)
  if element.classes:includes("drawn") then return {} end
  if element.classes:includes("parts") then return element.content:map(join_blocks) end
end

Div = convert_container
Span = convert_container

-- Increase each entry of `widths` to fit that column's text in `rows`, up to `max_width`.
local function update_column_widths(widths, rows, max_width)
  for _, row in ipairs(rows) do
    for index, cell in ipairs(row.cells) do
      local text_length = utf8.len(pandoc.utils.stringify(cell.contents))
      local cell_width = math.min(text_length, max_width) + CELL_PADDING
      widths[index] = math.max(widths[index] or 0, cell_width)
    end
  end
end

-- Size the columns by their text. Otherwise LibreOffice makes them equal, and breaks words.
function Table(element)
  local widths = {}
  update_column_widths(widths, element.head.rows, MAX_HEADER_WIDTH)
  if element.bodies[1] then
    update_column_widths(widths, element.bodies[1].body, MAX_BODY_WIDTH)
  end
  local total_width = 0
  for _, width in ipairs(widths) do total_width = total_width + width end
  for index, column_spec in ipairs(element.colspecs) do
    local alignment = column_spec[1]
    element.colspecs[index] = { alignment, widths[index] and widths[index] / total_width }
  end
  return element
end

-- Remove any image that is not embedded, so that pandoc reads no URL or file.
function Image(image)
  if not image.src:match("^data:") then return {} end
end

-- Remove the title and author, which the page header already shows.
function Meta(metadata)
  metadata.title = nil
  metadata.author = nil
  return metadata
end
