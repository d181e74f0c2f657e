import json
import unittest

from pkg.calculator import Calculator
from pkg.render import format_json_output


class TestCalculator(unittest.TestCase):
    def setUp(self):
        self.evaluate = Calculator().evaluate

    def test_addition(self):
        self.assertEqual(self.evaluate("3 + 5"), 8)

    def test_subtraction_goes_left_to_right(self):
        self.assertEqual(self.evaluate("10 - 4 - 3"), 3)

    def test_multiplication(self):
        self.assertEqual(self.evaluate("3 * -4"), -12)

    def test_division(self):
        self.assertEqual(self.evaluate("10 / 4"), 2.5)

    def test_precedence(self):
        self.assertEqual(self.evaluate("3 + 7 * 2"), 17)

    def test_blank_expression(self):
        self.assertIsNone(self.evaluate("  "))

    def test_bad_expressions(self):
        for expression in ("$ 3 5", "3 +", "3 5", "+ 3", "3 5 +", "nan"):
            with self.subTest(expression), self.assertRaises(ValueError):
                self.evaluate(expression)

    def test_division_by_zero(self):
        with self.assertRaises(ZeroDivisionError):
            self.evaluate("1 / 0")

    def test_whole_results_are_rendered_without_a_point(self):
        rendered = format_json_output("4 * 2", 8.0)
        self.assertEqual(json.loads(rendered), {"expression": "4 * 2", "result": 8})
        self.assertNotIn(".", rendered)


if __name__ == "__main__":
    unittest.main()
