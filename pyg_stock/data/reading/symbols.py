from pyg_stock.data.symbols import clean_text, match_symbols, symbol_key

__all__ = ["clean_text", "match_symbols", "symbol_key"]
