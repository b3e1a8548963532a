"""What a respondent's browser sends, and all that it is ever sent."""

from typing import Annotated, Any

from pydantic import BaseModel, Field

from askwise.server.bodies import Body, MustBe

_Value = Annotated[str, Field(max_length=1000)] | bool | int | Annotated[float, Field(allow_inf_nan=False)]


class Turn(Body):
    """With `id` and `key` alone, it starts or resumes an interview."""

    id: Annotated[
        str,
        Field(min_length=1, max_length=200, description="The respondent's id."),
        MustBe("text of 1 to 200 characters"),
    ]
    key: Annotated[
        str,
        Field(min_length=20, max_length=200, description="A random secret that the client makes and keeps."),
        MustBe("a random secret of 20 to 200 characters"),
    ]
    page: Annotated[
        int | None,
        Field(description="The page that the answers are for."),
        MustBe("a whole number"),
    ] = None
    answers: Annotated[
        dict[str, _Value | None],
        Field(description="By column. Null takes an answer back."),
        MustBe("an object of columns and single values"),
    ] = {}
    done: Annotated[
        bool,
        Field(description="The page is complete, so go on to the next."),
        MustBe("true or false"),
    ] = False


class Question(BaseModel):
    title: str
    columns: Annotated[list[dict[str, Any]], Field(description="What to ask for, and the answers it takes.")]


class Page(BaseModel):
    page: int
    questions: Annotated[list[Question], Field(description="Empty once the interview has ended.")]
    answers: Annotated[dict[str, Any], Field(description="Those that have been given on this page.")]
    answered: Annotated[int, Field(description="The number of questions on earlier pages.")]
    at_most: Annotated[int, Field(description="The most questions that the whole interview can have.")]
    finished: bool
    finish_url: Annotated[str | None, Field(description="Where to go, once the interview has ended.")]
